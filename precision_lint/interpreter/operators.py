"""Arithmetic and comparisons."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from precision_lint.interpreter import branches
from precision_lint.interpreter.constants import MAX_LENGTH, as_constant, combine, compute
from precision_lint.interpreter.containers import concatenate, part_of
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Api, Class, Function, Mapping, Seq
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import (
    ABSENT,
    Const,
    Number,
    Prefixed,
    Unknown,
    Value,
    answer_to,
    const,
    number_kind,
    one,
    unknown,
)
from precision_lint.workspace.modules import Site


def _small(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Refuse operands for which the result would be huge, such as those of `10 ** 10 ** 10`."""

    def bounded(left: Any, right: Any) -> Any:
        numbers = [side for side in (left, right) if isinstance(side, int | float)]
        if function is operator.mod:
            large = isinstance(left, str | bytes) and bool(re.search(r"\d{4}|\*", str(left)))
        elif function is operator.mul:
            large = len(numbers) == 1 and numbers[0] > MAX_LENGTH
        else:
            large = abs(right) > MAX_LENGTH
        if large:
            raise OverflowError
        return function(left, right)

    return bounded


_BINARY: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", _small(operator.mul)),
    ast.Div: ("divide", operator.truediv),
    ast.FloorDiv: ("floordiv", operator.floordiv),
    ast.Mod: ("mod", _small(operator.mod)),
    ast.Pow: ("pow", _small(operator.pow)),
    ast.LShift: ("shift", _small(operator.lshift)),
    ast.MatMult: ("matmul", operator.matmul),
    ast.BitAnd: ("bitwise", operator.and_),
    ast.BitOr: ("bitwise", operator.or_),
}
_ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


def binary(vm: Machine, op: ast.operator, operands: Operands, site: Site) -> Value:
    if type(op) not in _BINARY:
        return unknown()
    name, function = _BINARY[type(op)]
    tensor = vm.framework.operator(name, operands, site)
    if tensor is not None:
        return tensor

    def apply(left: object, right: object) -> Value:
        if name == "add" and (isinstance(left, Seq) or isinstance(right, Seq)):
            return concatenate(vm, one(left), one(right))
        if name == "multiply" and isinstance(left, Seq) and as_constant(left) is None:
            return vm.sequence([left.element()], left.kind, exact=False)
        result = compute(vm, function, (left, right))
        if result is None and name == "add" and isinstance(left, Const | Prefixed):
            return one(Prefixed(left.prefix if isinstance(left, Prefixed) else str(left.value)))
        reason = next((i.reason for i in (left, right) if type(i) is Unknown), None)
        return result or _number(name, left, right) or unknown(reason)

    return combine([value for _, value in operands], apply)


def _number(name: str, left: object, right: object) -> Value | None:
    kinds = number_kind(left), number_kind(right)
    if None in kinds:
        return None
    whole = float not in kinds and name != "divide"
    about = max((side.about for side in (left, right) if type(side) is Number), default=0)
    grows = name in ("add", "subtract") or (name == "multiply" and whole)
    return one(Number(int if whole else float, about if grows else 0))


def negate(vm: Machine, value: Value) -> Value:
    def flip(item: object) -> Value:
        return const(not item.value, item.versioned) if isinstance(item, Const) else unknown()

    def opposite(item: object) -> Value:
        return flip(item) if type(item) is Const else branches.truth(vm, item).map(flip)

    return value.map(opposite)


def unary(vm: Machine, op: ast.unaryop, operand: Value) -> Value:
    if isinstance(op, ast.Not):
        return negate(vm, operand)
    if isinstance(op, ast.USub):
        return operand.map(lambda item: compute(vm, operator.neg, [item]) or _like(vm, item))
    return operand if isinstance(op, ast.UAdd) else operand.map(lambda item: _like(vm, item))


def _like(vm: Machine, item: object) -> Value:
    return one(Number(item.kind)) if type(item) is Number else part_of(vm, item)


def equal(vm: Machine, left: Value, right: Value) -> Value:
    return combine([left, right], lambda first, second: _equal(vm, first, second))


def _equal(vm: Machine, left: object, right: object) -> Value:
    left, right = vm.framework.comparable(left), vm.framework.comparable(right)
    is_literal = type(left) in (Const, Seq) and type(right) in (Const, Seq)
    if is_literal and (result := compute(vm, operator.eq, (left, right))):
        return result
    if isinstance(left, Const):
        left, right = right, left
    if isinstance(right, Const):
        if branches.opaque(vm, left) or (isinstance(left, Unknown) and right.value is not None):
            plain = isinstance(left, Seq | Mapping)
            return const(False) if plain else answer_to(vm.question(left).derive(right))
        return const(False, isinstance(left, Api) and left.origin is not None)
    if isinstance(left, Class | Function) and isinstance(right, Class | Function):
        return const(left is right)
    return answer_to(vm.question(left).derive(("equals", vm.question(right))))


def _contains(vm: Machine, needle: object, container: object) -> Value:
    needle, container = vm.framework.comparable(needle), vm.framework.comparable(container)
    if isinstance(container, Seq | Mapping) and vm.fill(container, needle):
        return answer_to(Unknown())
    if isinstance(container, Seq) and (elements := container.exactly()):
        result = const(False)
        for element in elements[:6] if len(elements) <= 6 else ():
            match = equal(vm, one(needle), element)
            result = combine([result, match], lambda *items: _either_true(vm, items))
        if len(elements) <= 6:
            return result
    if isinstance(container, Mapping) and isinstance(needle, Const):
        if needle in container.cells:
            return container.cells[needle].map(lambda item: const(item is not ABSENT))
        if Mapping.REST not in container.cells and container.cells:
            return const(False)
    folded = compute(vm, operator.contains, (container, needle))
    if folded is not None and not (isinstance(container, Seq) and not container.exactly()):
        return folded
    return answer_to(vm.question(container).derive(("holds", needle)))


def _either_true(vm: Machine, items: Sequence[object]) -> Value:
    return compute(vm, lambda *truths: any(truths), items) or unknown()


def compare(vm: Machine, op: ast.cmpop, operands: Operands, site: Site) -> Value:
    (_, left), (_, right) = operands
    if type(op) in _ORDERINGS or isinstance(op, ast.Eq | ast.NotEq):
        name = "compare" if type(op) in _ORDERINGS else "equal"
        if tensor := vm.framework.operator(name, operands, site):
            return tensor
    if isinstance(op, ast.Eq | ast.Is):
        return equal(vm, left, right)
    if isinstance(op, ast.NotEq | ast.IsNot):
        return negate(vm, equal(vm, left, right))
    if isinstance(op, ast.In | ast.NotIn):
        found = combine([left, right], lambda needle, container: _contains(vm, needle, container))
        return found if isinstance(op, ast.In) else negate(vm, found)

    def order(first: object, second: object) -> Value:
        known = compute(vm, _ORDERINGS[type(op)], (first, second))
        return known or vm.derived(first, (type(op), second))

    return combine([left, right], order)
