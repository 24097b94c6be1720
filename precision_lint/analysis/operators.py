"""Arithmetic and comparisons."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from precision_lint.analysis import guards
from precision_lint.analysis.constants import MAX_LENGTH, combine, compute
from precision_lint.analysis.containers import concatenate
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Class, Function, Mapping, Seq
from precision_lint.analysis.state import ABSENT
from precision_lint.analysis.values import (
    Const,
    Unknown,
    Value,
    answer_to,
    const,
    one,
    starting_with,
    unknown,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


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
}
_ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


def binary(
    run: Run, op: ast.operator, operands: Sequence[tuple[ast.expr, Value]], site: Site
) -> Value:
    if type(op) not in _BINARY:
        return unknown()
    name, function = _BINARY[type(op)]
    tensor = run.keras.arithmetic(name, operands, site)
    if tensor is not None:
        return tensor

    def apply(left: object, right: object) -> Value:
        if name == "add" and (isinstance(left, Seq) or isinstance(right, Seq)):
            return concatenate(run, one(left), one(right))
        result = compute(run, function, (left, right))
        if result is None and name == "add" and isinstance(left, Const):
            return starting_with(left.value)
        return result or unknown()

    return combine([value for _, value in operands], apply)


def negate(run: Run, value: Value) -> Value:
    def flip(item: object) -> Value:
        return const(not item.value, item.versioned) if isinstance(item, Const) else unknown()

    return value.map(lambda item: guards.truth(run, item).map(flip))


def unary(run: Run, op: ast.unaryop, operand: Value) -> Value:
    if isinstance(op, ast.Not):
        return negate(run, operand)
    if isinstance(op, ast.USub):
        return operand.map(lambda i: compute(run, operator.neg, [i]) or run.keras.element(i))
    return operand if isinstance(op, ast.UAdd) else unknown()


def equal(run: Run, left: Value, right: Value) -> Value:
    return combine([left, right], lambda first, second: _equal(run, first, second))


def _equal(run: Run, left: object, right: object) -> Value:
    left, right = run.keras.comparable(left), run.keras.comparable(right)
    result = compute(run, operator.eq, (left, right))
    if result is not None:
        return result
    if isinstance(left, Const):
        left, right = right, left
    if isinstance(right, Const):
        if guards.opaque(run, left) or (isinstance(left, Unknown) and right.value is not None):
            plain = isinstance(left, Seq | Mapping)
            return const(False) if plain else answer_to(run.question(left).derive(right))
        return const(False, isinstance(left, Api) and left.symbol is not None)
    if isinstance(left, Class | Function) and isinstance(right, Class | Function):
        return const(left is right)
    return answer_to(run.question(left).derive(("equals", run.question(right))))


def _contains(run: Run, needle: object, container: object) -> Value:
    needle = run.keras.comparable(needle)
    if isinstance(container, Seq) and (elements := container.exactly()):
        result = const(False)
        for element in elements[:6] if len(elements) <= 6 else ():
            match = equal(run, one(needle), element)
            result = combine([result, match], lambda *items: _either_true(run, items))
        if len(elements) <= 6:
            return result
    if isinstance(container, Mapping) and isinstance(needle, Const):
        if needle in container.cells:
            return container.cells[needle].map(lambda item: const(item is not ABSENT))
        if Mapping.REST not in container.cells and container.cells:
            return const(False)
    folded = compute(run, operator.contains, (container, needle))
    if folded is not None and not (isinstance(container, Seq) and not container.exactly()):
        return folded
    return answer_to(run.question(container).derive(("holds", needle)))


def _either_true(run: Run, items: Sequence[object]) -> Value:
    return compute(run, lambda *truths: any(truths), items) or unknown()


def compare(run: Run, op: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(op, ast.Eq | ast.Is):
        return equal(run, left, right)
    if isinstance(op, ast.NotEq | ast.IsNot):
        return negate(run, equal(run, left, right))
    if isinstance(op, ast.In | ast.NotIn):
        found = combine([left, right], lambda needle, container: _contains(run, needle, container))
        return found if isinstance(op, ast.In) else negate(run, found)

    def order(first: object, second: object) -> Value:
        known = compute(run, _ORDERINGS[type(op)], (first, second))
        return known or run.derived(first, (type(op), second))

    return combine([left, right], order)
