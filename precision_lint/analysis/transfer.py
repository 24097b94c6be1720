"""Carries the facts of a run from a worker process to its parent.

Syntax trees are not copied: a node travels as the way to it from the top of its module, which the
parent parses for itself. What only a running analysis needs stays behind. These bytes pass between
the tool's own processes, and are never stored.
"""

from __future__ import annotations

import ast
import io
import pickle
from pathlib import Path
from typing import Any

from precision_lint.analysis.facts import Facts, Operation
from precision_lint.analysis.modules import Module, Site
from precision_lint.analysis.objects import Function, Unrun
from precision_lint.analysis.project import Project
from precision_lint.analysis.state import ABSENT
from precision_lint.analysis.values import NEVER, Unknown

Route = tuple[tuple[str, int | None], ...]
"""Fields, each with an index if it holds a list."""

_SINGLETONS = (ABSENT, NEVER[0])
_HISTORY = frozenset({"parent", "label", "_derived", "_equalities"})


def pack(facts: Facts) -> bytes:
    packed = io.BytesIO()
    _Packer(packed).dump(facts)
    return packed.getvalue()


def unpack(project: Project, packed: bytes) -> Facts:
    facts: Facts = _Unpacker(project, packed).load()
    return facts


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._homes: dict[ast.AST | None, Module] = {}

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if item is ABSENT or item is NEVER[0]:
            return _singleton, (_SINGLETONS.index(item),)
        if isinstance(item, Unknown):
            return _without_history(item)
        if kind is Site:
            self._homes[item.node] = item.module
        elif kind is Operation:
            self._homes.update((node, item.site.module) for node, _ in item.operands)
        elif kind is Function:
            return _blank, (Function,)  # Its scope would bring all else along.
        elif kind is Unrun:
            return Unknown, ()
        elif kind is Module:
            return _module, (item.path,)
        elif kind is Project:
            return _project, ()
        elif isinstance(item, ast.AST):
            module = self._homes[item]
            return _node, (module, _route(module.tree, item))
        return NotImplemented


class _Unpacker(pickle.Unpickler):
    def __init__(self, project: Project, packed: bytes) -> None:
        super().__init__(io.BytesIO(packed))
        self._local = {_module.__name__: project.module, _project.__name__: lambda: project}

    def find_class(self, module: str, name: str) -> Any:
        local = self._local.get(name) if module == __name__ else None
        return local or super().find_class(module, name)


def _module(path: Path) -> Module:
    raise AssertionError("the unpacker puts its own project's modules in place of this")


def _project() -> Project:
    raise AssertionError("the unpacker puts its own project in place of this")


def _singleton(index: int) -> object:
    return _SINGLETONS[index]


def _blank(kind: type) -> object:
    return object.__new__(kind)


def _without_history(item: Unknown) -> Any:
    """An unknown, without the others that it came from or led to."""
    kept = {name: value for name, value in vars(item).items() if name not in _HISTORY}
    return _blank, (type(item),), kept or None


def _route(tree: ast.Module, target: ast.AST) -> Route:
    """Positions only say where to look first, since those inside an f-string can be wrong."""
    for row in (getattr(target, "lineno", None), None):
        pending: list[tuple[ast.AST, Route]] = [(tree, ())]
        while pending:
            node, route = pending.pop()
            if node is target:
                return route
            for name, field in vars(node).items():
                if isinstance(field, ast.AST):
                    pending.append((field, (*route, (name, None))))
                elif isinstance(field, list):
                    pending += [
                        (child, (*route, (name, index)))
                        for index, child in enumerate(field)
                        if isinstance(child, ast.AST) and _may_hold(child, row)
                    ]
    raise LookupError("the node is not in this tree")


def _may_hold(node: ast.AST, row: int | None) -> bool:
    if row is None or not isinstance(node, ast.stmt):
        return True
    return node.lineno <= row <= (node.end_lineno or row)


def _node(module: Module, route: Route) -> ast.AST:
    node: Any = module.tree
    for name, index in route:
        node = getattr(node, name) if index is None else getattr(node, name)[index]
    assert isinstance(node, ast.AST)
    return node
