"""Evaluates expressions."""

import ast
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any

from precision_lint.interpreter import (
    attributes,
    branches,
    containers,
    definitions,
    operators,
    reflection,
    scopes,
)
from precision_lint.interpreter.assignments import assign
from precision_lint.interpreter.constants import fold
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Args, Frame, Generator, Mapping, Super
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import (
    ALWAYS,
    NONE,
    Condition,
    Const,
    Prefixed,
    Value,
    compatible,
    const,
    join,
    one,
    unknown,
)
from precision_lint.workspace import syntax

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp

MAX_UNROLLED = 8
MAX_LITERAL = 64
"""A longer list or dictionary is data. It is read only in a module that handles precision."""


def other(vm: Machine, node: ast.expr, frame: Frame) -> Value:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            vm.evaluate(child, frame)
    return unknown()


def _constant(vm: Machine, node: ast.Constant, frame: Frame) -> Value:
    known = frame.module.memo
    value: Value = known.get(node) or known.setdefault(node, const(node.value))
    return value


def _attribute(vm: Machine, node: ast.Attribute, frame: Frame) -> Value:
    if node.attr == "dtype":  # It may be kept, and tested later.
        _tell_apart(vm, [node], frame)
    receiver = vm.evaluate(node.value, frame)
    value = attributes.read(vm, receiver, node.attr, frame.module.sites[node])
    return scopes.noted(vm, value, node, frame)


def _call(vm: Machine, node: ast.Call, frame: Frame) -> Value:
    if type(node.func) is ast.Name:
        if node.func.id == "super":
            return _super(frame)
        if node.func.id in ("locals", "globals", "vars") and not node.args:
            return reflection.scope_table(vm, node.func.id, frame, frame.module.sites[node])
    callee = vm.evaluate(node.func, frame)
    if not isinstance(node.func, ast.Name | ast.Attribute):
        scopes.noted(vm, callee, node.func, frame)
    positional: list[Value] = []
    args = Args(positional)
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            unpacked = containers.exact_elements(vm, value := vm.evaluate(argument.value, frame))
            args.more |= unpacked is None
            args.unpacked += (value,) if args.more else ()
            positional.extend(() if args.more else unpacked or ())
        elif type(argument) is ast.GeneratorExp:  # what is called takes from it at once
            positional.append(_comprehension(vm, argument, frame))
        else:
            value = vm.evaluate(argument, frame)
            if args.more:
                args.unpacked += (vm.sequence([value]),)
            else:
                positional.append(value)
    for keyword in node.keywords:
        value = vm.evaluate(keyword.value, frame)
        if keyword.arg is not None:
            args.keywords[keyword.arg] = value
        else:
            containers.unpack_keywords(args, value)
    return vm.call(callee, args, frame.module.sites[node])


def _super(frame: Frame) -> Value:
    scope: Frame | None = frame
    while scope is not None:
        method = scope.function
        if method is not None and method.owner is not None and method.node.args.args:
            owner = method.owner
            receiver = scope.cells.get(method.node.args.args[0].arg, unknown())
            return receiver.map(lambda item, owner=owner: one(Super(owner, item)))  # type: ignore[misc]
        scope = scope.parent
    return unknown()


def _choose(
    vm: Machine,
    frame: Frame,
    test: Value,
    bodies: tuple[Callable[[], Value], Callable[[], Value]],
    nodes: tuple[Sequence[ast.AST], Sequence[ast.AST]],
) -> Value:
    path = vm.state.path
    result = branches.branch(vm, frame, test, bodies, nodes)
    vm.state.path = path
    return result or unknown()


def _conditional(vm: Machine, node: ast.IfExp, frame: Frame) -> Value:
    bodies = (lambda: vm.evaluate(node.body, frame), lambda: vm.evaluate(node.orelse, frame))
    return _choose(vm, frame, vm.evaluate(node.test, frame), bodies, ([node.body], [node.orelse]))


def _boolean(vm: Machine, node: ast.BoolOp, frame: Frame, start: int = 0) -> Value:
    left = vm.evaluate(node.values[start], frame)
    rest = node.values[start + 1 :]
    if not rest:
        return left

    def stop() -> Value:
        settled = isinstance(node.op, ast.Or)
        kept = [o for o in left if branches.truth(vm, o[0]).literal() is not (not settled)]
        return Value(tuple(kept))

    def go_on() -> Value:
        return _boolean(vm, node, frame, start + 1)

    if isinstance(node.op, ast.Or):
        return _choose(vm, frame, left, (stop, go_on), ([], rest))
    return _choose(vm, frame, left, (go_on, stop), (rest, []))


def _binary(vm: Machine, node: ast.BinOp, frame: Frame) -> Value:
    left, right = node.left, node.right
    sites = frame.module.sites
    operands = [(sites[left], vm.evaluate(left, frame)), (sites[right], vm.evaluate(right, frame))]
    return operators.binary(vm, node.op, operands, frame.module.sites[node])


def _unary(vm: Machine, node: ast.UnaryOp, frame: Frame) -> Value:
    return operators.unary(vm, node.op, vm.evaluate(node.operand, frame))


def _compare(vm: Machine, node: ast.Compare, frame: Frame) -> Value:
    _tell_apart(vm, (node.left, *node.comparators), frame)
    sites = frame.module.sites
    sides = [(sites[side], vm.evaluate(side, frame)) for side in (node.left, *node.comparators)]
    results = [
        operators.compare(vm, op, sides[i : i + 2], sites[node]) for i, op in enumerate(node.ops)
    ]
    return results[0] if len(results) == 1 else fold(vm, lambda *parts: all(parts), results)


def _tell_apart(vm: Machine, tested: Iterable[ast.expr], frame: Frame) -> None:
    """A test can narrow a variable only if no two of its dtypes hold at once."""
    for side in tested:
        if type(side) is ast.Constant:
            continue
        path = syntax.dotted(syntax.argument(side, 0) or side)
        value = frame.cells.get(path[0]) if path else None
        if value and len(value.options) > 1 and any(map(vm.framework.fixpoint_key, value.items)):
            pairs = combinations([condition for _, condition in value], 2)
            if len(value.options) > 2 or any(compatible(*pair) for pair in pairs):
                vm.state.write(frame.cells, path[0], _one_dtype_at_a_time(vm, value))


def _one_dtype_at_a_time(vm: Machine, value: Value) -> Value:
    """All that follows a dtype shares the answer that it is not that one.

    So an arm that several of them take still excludes it, once their conditions are merged. The
    names of the half dtypes sort first, and what is unknown goes last.
    """
    alike: dict[str, list[tuple[object, Condition]]] = {}
    for number, option in enumerate(value):
        alike.setdefault(str(vm.framework.fixpoint_key(option[0]) or f"~{number}"), []).append(
            option
        )
    parts, earlier = [], ALWAYS
    for name in sorted(alike):
        question = value.question.derive(("is", name))
        parts.append(Value(tuple(alike[name])).when(earlier | {(question, True)}))
        earlier |= {(question, False)}
    return join(parts)


def _subscript(vm: Machine, node: ast.Subscript, frame: Frame) -> Value:
    receiver = vm.evaluate(node.value, frame)
    if not isinstance(node.slice, ast.Slice):
        key = vm.evaluate(node.slice, frame)
        vm.framework.indexed(receiver, key, None, frame.module.sites[node])
        return containers.item(vm, receiver, key)
    bounds = (node.slice.lower, node.slice.upper, node.slice.step)
    return containers.sliced(vm, receiver, [vm.evaluate(b, frame) if b else NONE for b in bounds])


def _sequence(vm: Machine, node: ast.List | ast.Tuple | ast.Set, frame: Frame) -> Value:
    if len(node.elts) > MAX_LITERAL and not vm.role(frame.module).involved:
        return unknown()
    values: list[Value] = []
    exact = True
    for element in node.elts:
        if isinstance(element, ast.Starred):
            inner = vm.evaluate(element.value, frame)
            unpacked = containers.exact_elements(vm, inner)
            exact = exact and unpacked is not None
            values.extend([containers.element_of(vm, inner)] if unpacked is None else unpacked)
        else:
            values.append(vm.evaluate(element, frame))
    return vm.sequence(
        values,
        tuple if isinstance(node, ast.Tuple) else list,
        exact,
        ast.Starred not in map(type, node.elts),
    )


def _dictionary(vm: Machine, node: ast.Dict, frame: Frame) -> Value:
    if len(node.keys) > MAX_LITERAL and not vm.role(frame.module).involved:
        return unknown()
    made = one(Mapping(vm.state.cells(optional=True)))
    for key, entry in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(vm, made, vm.evaluate(entry, frame))
        else:
            containers.store_item(
                vm,
                made,
                vm.evaluate(key, frame),
                vm.evaluate(entry, frame),
                frame.module.sites[node],
            )
    return made


def _comprehension(vm: Machine, node: Comprehension, frame: Frame) -> Value:
    inner = Frame(frame.module, vm.state.cells(), frame)
    mapping = one(Mapping(vm.state.cells(optional=True)))
    results: list[Value] = []
    exact = True

    def element(written: ast.expr) -> Value:
        value = vm.evaluate(written, inner)
        return value if exact else _unless_chosen_by_place(vm, node, value, frame)

    def generate(clauses: list[ast.comprehension]) -> None:
        nonlocal exact
        if not clauses:
            if isinstance(node, ast.DictComp):
                key = vm.evaluate(node.key, inner)
                containers.store_item(
                    vm, mapping, key, element(node.value), frame.module.sites[node]
                )
            else:
                results.append(element(node.elt))
            return
        iterable = vm.evaluate(clauses[0].iter, inner)
        elements = containers.exact_elements(vm, iterable)
        if not elements or len(elements) > MAX_UNROLLED or len(node.generators) > 1:
            elements, exact = [containers.element_of(vm, iterable)], False
        for each in elements:
            assign(vm, clauses[0].target, each, inner)
            for test in clauses[0].ifs:
                exact = vm.evaluate(test, inner).literal() is True and exact
            generate(clauses[1:])

    generate(node.generators)
    return mapping if isinstance(node, ast.DictComp) else vm.sequence(results, list, exact)


def _unless_chosen_by_place(vm: Machine, node: Comprehension, value: Value, frame: Frame) -> Value:
    """In `[x if i < 2 else x.float() for i in range(n)]`, one element cannot stand for all.

    Code that picks one knows which dtype it gets, and would be blamed for the other.
    """
    if len(containers.likenesses(vm, value)) < 2:
        return value
    variables = syntax.identifiers(*(clause.target for clause in node.generators)) - {""}
    tests = [each.test for each in syntax.walk(node) if type(each) is ast.IfExp]
    if variables.isdisjoint(syntax.identifiers(*tests)):
        return value
    site = frame.module.sites[node]
    reason = Reason(Why.UNMODELLED, site, "elements whose dtype depends on their place")
    vm.escape([value], reason, site)
    return unknown(reason)


def _formatted(vm: Machine, node: ast.JoinedStr, frame: Frame) -> Value:
    parts = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = vm.evaluate(part.value, frame)
            parts.append(unknown() if part.format_spec or part.conversion != -1 else value)
        else:
            parts.append(vm.evaluate(part, frame))
    literals = [part.map(lambda item: one(vm.framework.comparable(item))) for part in parts]
    text = fold(vm, lambda *pieces: "".join(map(str, pieces)), literals)
    prefix = parts[0].literal() if parts else ...
    if isinstance(prefix, str) and not text.of(Const):
        return one(Prefixed(prefix))
    return text


def _named(vm: Machine, node: ast.NamedExpr, frame: Frame) -> Value:
    value = vm.evaluate(node.value, frame)
    assign(vm, node.target, value, frame)
    return value


def _yield(vm: Machine, node: ast.Yield | ast.YieldFrom, frame: Frame) -> Value:
    value = NONE if node.value is None else vm.evaluate(node.value, frame)
    if isinstance(node, ast.YieldFrom):
        value = containers.element_of(vm, value)
    if frame.on_yield is not None:
        frame.on_yield(value)
    return unknown()


def _generator(vm: Machine, node: ast.GeneratorExp, frame: Frame) -> Value:
    frame.captured = True
    made = Generator(lambda give: give(containers.element_of(vm, _comprehension(vm, node, frame))))
    vm.recording.generators.append(made)
    return one(made)


HANDLERS: dict[type, Callable[[Machine, Any, Frame], Value]] = {
    ast.Constant: _constant,
    ast.Name: scopes.look_up,
    ast.Attribute: _attribute,
    ast.Call: _call,
    ast.IfExp: _conditional,
    ast.BoolOp: _boolean,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.Subscript: _subscript,
    ast.List: _sequence,
    ast.Tuple: _sequence,
    ast.Set: _sequence,
    ast.Dict: _dictionary,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _generator,
    ast.DictComp: _comprehension,
    ast.JoinedStr: _formatted,
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.Await: lambda vm, node, frame: vm.evaluate(node.value, frame),
    ast.Lambda: lambda vm, node, frame: one(definitions.closure(vm, node, frame)),
}
