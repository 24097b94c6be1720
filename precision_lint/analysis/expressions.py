"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from precision_lint.analysis import (
    attributes,
    containers,
    definitions,
    guards,
    imports,
    operators,
    scopes,
)
from precision_lint.analysis.constants import fold
from precision_lint.analysis.objects import Args, Frame, Generator, Mapping, Super, sequence
from precision_lint.analysis.values import (
    NONE,
    Const,
    Value,
    const,
    join,
    one,
    starting_with,
    unknown,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

MAX_UNROLLED = 8


def other(run: Run, node: ast.expr, frame: Frame) -> Value:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            run.evaluate(child, frame)
    return unknown()


def _constant(run: Run, node: ast.Constant, frame: Frame) -> Value:
    known = frame.module.constants
    return known.get(node) or known.setdefault(node, const(node.value))


def _attribute(run: Run, node: ast.Attribute, frame: Frame) -> Value:
    receiver = run.evaluate(node.value, frame)
    value = attributes.read(run, receiver, node.attr, frame.module.sites[node])
    return imports.noted(run, value, node, frame)


def _call(run: Run, node: ast.Call, frame: Frame) -> Value:
    if isinstance(node.func, ast.Name) and node.func.id == "super":
        return _super(frame)
    callee = run.evaluate(node.func, frame)
    if not isinstance(node.func, ast.Name | ast.Attribute):
        imports.noted(run, callee, node.func, frame)
    positional: list[Value] = []
    args = Args(positional)
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            unpacked = containers.exact_elements(run, run.evaluate(argument.value, frame))
            args.more |= unpacked is None
            positional.extend(() if args.more else unpacked or ())
        else:
            value = run.evaluate(argument, frame)
            positional.extend(() if args.more else [value])
    for keyword in node.keywords:
        value = run.evaluate(keyword.value, frame)
        if keyword.arg is not None:
            args.keywords[keyword.arg] = value
        else:
            containers.unpack_keywords(args, value)
    return run.call(callee, args, frame.module.sites[node])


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
    run: Run,
    frame: Frame,
    test: Value,
    bodies: tuple[Callable[[], Value], Callable[[], Value]],
    nodes: tuple[Sequence[ast.AST], Sequence[ast.AST]],
) -> Value:
    path = run.state.path
    result = guards.branch(run, frame, test, bodies, nodes)
    run.state.path = path
    return result or unknown()


def _conditional(run: Run, node: ast.IfExp, frame: Frame) -> Value:
    bodies = (lambda: run.evaluate(node.body, frame), lambda: run.evaluate(node.orelse, frame))
    return _choose(run, frame, run.evaluate(node.test, frame), bodies, ([node.body], [node.orelse]))


def _boolean(run: Run, node: ast.BoolOp, frame: Frame, start: int = 0) -> Value:
    left = run.evaluate(node.values[start], frame)
    rest = node.values[start + 1 :]
    if not rest:
        return left

    def stop() -> Value:
        settled = isinstance(node.op, ast.Or)
        kept = [o for o in left if guards.truth(run, o[0]).literal() is not (not settled)]
        return Value(tuple(kept))

    def go_on() -> Value:
        return _boolean(run, node, frame, start + 1)

    if isinstance(node.op, ast.Or):
        return _choose(run, frame, left, (stop, go_on), ([], rest))
    return _choose(run, frame, left, (go_on, stop), (rest, []))


def _binary(run: Run, node: ast.BinOp, frame: Frame) -> Value:
    left, right = node.left, node.right
    operands = [(left, run.evaluate(left, frame)), (right, run.evaluate(right, frame))]
    return operators.binary(run, node.op, operands, frame.site(node))


def _unary(run: Run, node: ast.UnaryOp, frame: Frame) -> Value:
    return operators.unary(run, node.op, run.evaluate(node.operand, frame))


def _compare(run: Run, node: ast.Compare, frame: Frame) -> Value:
    sides = [run.evaluate(side, frame) for side in (node.left, *node.comparators)]
    if len(sides) == 2:
        return operators.compare(run, node.ops[0], *sides)
    results = [operators.compare(run, op, *sides[i : i + 2]) for i, op in enumerate(node.ops)]
    return fold(run, lambda *parts: all(parts), results)


def _subscript(run: Run, node: ast.Subscript, frame: Frame) -> Value:
    receiver = run.evaluate(node.value, frame)
    if not isinstance(node.slice, ast.Slice):
        return containers.item(run, receiver, run.evaluate(node.slice, frame))
    bounds = (node.slice.lower, node.slice.upper, node.slice.step)
    return containers.sliced(run, receiver, [run.evaluate(b, frame) if b else NONE for b in bounds])


def _sequence(run: Run, node: ast.List | ast.Tuple | ast.Set, frame: Frame) -> Value:
    values: list[Value] = []
    exact = True
    for element in node.elts:
        if isinstance(element, ast.Starred):
            inner = run.evaluate(element.value, frame)
            unpacked = containers.exact_elements(run, inner)
            exact = exact and unpacked is not None
            values.extend([containers.element_of(run, inner)] if unpacked is None else unpacked)
        else:
            values.append(run.evaluate(element, frame))
    return sequence(run, values, tuple if isinstance(node, ast.Tuple) else list, exact)


def _dictionary(run: Run, node: ast.Dict, frame: Frame) -> Value:
    made = one(Mapping(run.state.cells(optional=True)))
    for key, entry in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(run, made, run.evaluate(entry, frame))
        else:
            containers.store_item(run, made, run.evaluate(key, frame), run.evaluate(entry, frame))
    return made


def _comprehension(
    run: Run, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp, frame: Frame
) -> Value:
    inner = Frame(frame.module, run.state.cells(), frame)
    mapping = one(Mapping(run.state.cells(optional=True)))
    results: list[Value] = []
    exact = True

    def generate(clauses: list[ast.comprehension]) -> None:
        nonlocal exact
        if not clauses:
            if isinstance(node, ast.DictComp):
                key = run.evaluate(node.key, inner)
                containers.store_item(run, mapping, key, run.evaluate(node.value, inner))
            else:
                results.append(run.evaluate(node.elt, inner))
            return
        iterable = run.evaluate(clauses[0].iter, inner)
        elements = containers.exact_elements(run, iterable)
        if not elements or len(elements) > MAX_UNROLLED or len(node.generators) > 1:
            elements, exact = [containers.element_of(run, iterable)], False
        for element in elements:
            scopes.assign(run, clauses[0].target, element, inner)
            for test in clauses[0].ifs:
                exact = run.evaluate(test, inner).literal() is True and exact
            generate(clauses[1:])

    generate(node.generators)
    return mapping if isinstance(node, ast.DictComp) else sequence(run, results, list, exact)


def _formatted(run: Run, node: ast.JoinedStr, frame: Frame) -> Value:
    parts = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = run.evaluate(part.value, frame)
            parts.append(unknown() if part.format_spec or part.conversion != -1 else value)
        else:
            parts.append(run.evaluate(part, frame))
    text = fold(run, lambda *pieces: "".join(map(str, pieces)), parts)
    prefix = parts[0].literal() if parts else ...
    if isinstance(prefix, str) and not text.of(Const):
        return starting_with(prefix)
    return text


def _named(run: Run, node: ast.NamedExpr, frame: Frame) -> Value:
    value = run.evaluate(node.value, frame)
    scopes.assign(run, node.target, value, frame)
    return value


def _yield(run: Run, node: ast.Yield | ast.YieldFrom, frame: Frame) -> Value:
    value = NONE if node.value is None else run.evaluate(node.value, frame)
    if isinstance(node, ast.YieldFrom):
        value = containers.element_of(run, value)
    earlier = frame.yielded
    frame.yielded = (
        Generator(value, run.keras.policy)
        if earlier is None
        else Generator(join([earlier.value, value]), join([earlier.policy, run.keras.policy]))
    )
    return unknown()


HANDLERS: dict[type, Callable[[Run, Any, Frame], Value]] = {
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
    ast.GeneratorExp: _comprehension,
    ast.DictComp: _comprehension,
    ast.JoinedStr: _formatted,
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.Await: lambda run, node, frame: run.evaluate(node.value, frame),
    ast.Lambda: lambda run, node, frame: one(definitions.closure(run, node, frame)),
}
