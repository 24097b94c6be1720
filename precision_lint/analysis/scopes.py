"""The one name resolver: binds and looks up variables."""

from __future__ import annotations

import ast
import builtins
from typing import TYPE_CHECKING

from precision_lint.analysis import attributes, containers, imports
from precision_lint.analysis.objects import Api, Deferred, Frame, Unrun, sequence
from precision_lint.analysis.values import Value, one, unknown

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

_BUILTINS = {name: one(Api(f"builtins.{name}")) for name in dir(builtins)}
_NEEDS_A_LOOK = frozenset({Api, Deferred, Unrun})


def look_up(run: Run, node: ast.Name, frame: Frame) -> Value:
    name = node.id
    scope = frame
    while True:
        value = scope.cells.get(name)
        if value is not None:
            if len(value.options) == 1 and type(value.options[0][0]) not in _NEEDS_A_LOOK:
                return value
            value = imports.resolved(run, value.given(run.state.path), frame.site(node))
            return imports.noted(run, value, node, frame)
        if scope.parent is None:
            break
        scope = scope.parent
    if name in _BUILTINS:
        return _BUILTINS[name]
    found = imports.from_stars(run, scope, name, frame.site(node))
    return imports.noted(run, found, node, frame) if found else run.derived(scope.module, name)


def bind(run: Run, name: str, value: Value, frame: Frame) -> None:
    if frame.declared is not None:
        frame = frame.declared.get(name, frame)
    run.state.write(frame.cells, name, value)


def declare(run: Run, node: ast.Global | ast.Nonlocal, frame: Frame) -> bool:
    for name in node.names:
        owner = frame.parent or frame
        while owner.parent is not None and (
            isinstance(node, ast.Global) or name not in owner.cells
        ):
            owner = owner.parent
        frame.declared = {**(frame.declared or {}), name: owner}
    return True


def assign(run: Run, target: ast.expr, value: Value, frame: Frame) -> None:
    if isinstance(target, ast.Name):
        bind(run, target.id, value, frame)
    elif isinstance(target, ast.Attribute):
        receiver = run.evaluate(target.value, frame)
        attributes.store(run, receiver, target.attr, value, frame.site(target))
    elif isinstance(target, ast.Subscript):
        receiver = run.evaluate(target.value, frame)
        containers.store_item(run, receiver, run.evaluate(target.slice, frame), value)
    elif isinstance(target, ast.Tuple | ast.List):
        after_star = False
        for index, part in enumerate(target.elts):
            if isinstance(part, ast.Starred):
                after_star = True
                rest = sequence(run, [containers.element_of(run, value)], exact=False)
                assign(run, part.value, rest, frame)
            else:
                position = index - len(target.elts) if after_star else index
                found = containers.nth(run, value, position)
                assign(run, part, found if found.options else unknown(), frame)
