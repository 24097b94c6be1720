"""The tensor at a place, and the places where a dtype changes."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from precision_lint.engine.inferred_dtypes import Inferred, inspect
from precision_lint.server.jobs.projects import Loaded, Projects
from precision_lint.server.jobs.view import View
from precision_lint.source.diagnostics import Location
from precision_lint.source.document import SourceError
from precision_lint.workspace import variables
from precision_lint.workspace.modules import Module

_HALF = {"float16", "bfloat16"}
_DESCRIPTIONS = ("device", "dtype", "ndim", "shape", "size")
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.NamedExpr)


class Pointed(NamedTuple):
    """A stretch of code, and the assignments that may have given it its tensor."""

    start: Location
    end: Location
    sources: list[Inferred]


class _Tensors(NamedTuple):
    module: Module
    by_node: dict[ast.AST, Inferred]

    def seen_by(self, use: ast.Name) -> list[Inferred]:
        nodes = variables.reaching(self.module.sites[use])
        found = [self.by_node[node] for node in nodes if node in self.by_node]
        return sorted(found, key=lambda each: each.start[:2])


def pointed(projects: Projects, view: View, path: Path, at: Location) -> Pointed | None:
    if (tensors := _known(projects, view, path)) is None:
        return None
    module, found = tensors.module, []
    for node, tensor in tensors.by_node.items():
        end = tensor.end
        if isinstance(node, ast.Return | ast.arg):  # Not its value or annotation.
            end = Location(tensor.start.row, tensor.start.column + len(tensor.name))
        if tensor.start[:2] <= at[:2] < end[:2]:
            found.append(Pointed(tensor.start, end, [tensor]))
    for use in (use for uses in module.names.values() for use in uses if use.lineno == at.row):
        start, end = map(module.document.locate, module.span(use))
        is_read = isinstance(use.ctx, ast.Load) and start[:2] <= at[:2] < end[:2]
        if is_read and (sources := tensors.seen_by(use)):
            return Pointed(start, end, sources)
    return found[0] if found else None


def changes(projects: Projects, view: View, path: Path) -> list[Inferred]:
    """The tensors whose dtype is not that of what they are made from, or is the first half one."""
    if (tensors := _known(projects, view, path)) is None:
        return []
    found = []
    for node, tensor in tensors.by_node.items():
        read = (tensors.seen_by(use) for use in _operands(tensors.module, node))
        given = [dtypes for sources in read if (dtypes := _dtypes(*sources))]
        own = _dtypes(tensor)
        alike = [dtypes for dtypes in given if _is_float(dtypes) == _is_float(own)] or given
        if own and (any(dtypes != own for dtypes in alike) if alike else own & _HALF):
            found.append(tensor)
    return found


def _dtypes(*tensors: Inferred) -> set[str]:
    return {each.dtype for tensor in tensors for each in tensor.possibilities if each.dtype}


def _is_float(dtypes: set[str]) -> bool:
    return any("float" in dtype for dtype in dtypes)


def _operands(module: Module, target: ast.AST) -> Iterator[ast.Name]:
    """The variables whose numbers go into a target or a `return`."""
    node = target
    while not isinstance(node, (ast.stmt, ast.comprehension, ast.arg, *_ASSIGNMENTS)):
        node = module.parents[node]
    value = vars(node).get("value") or vars(node).get("iter")
    if isinstance(node, ast.AugAssign) and isinstance(target, ast.Name):
        yield target
    for use in ast.walk(value) if value else ():
        if isinstance(use, ast.Name) and vars(module.parents[use]).get("attr") not in _DESCRIPTIONS:
            yield use


def _known(projects: Projects, view: View, path: Path) -> _Tensors | None:
    loaded = projects.holding(path, view)
    return loaded.answer(_inspected, path) if loaded else None


def _inspected(loaded: Loaded, path: Path) -> _Tensors | None:
    try:
        inspection = inspect(loaded.analysis, path, loaded.contents)
    except SourceError:
        return None
    module = loaded.analysis.workspace.module(path)
    placed = {(each.start, each.end): each for each in inspection.tensors}
    by_node: dict[ast.AST, Inferred] = {}
    for node in module.parents:
        if isinstance(node, ast.Return | ast.arg) or isinstance(vars(node).get("ctx"), ast.Store):
            start, end = map(module.document.locate, module.span(node))
            if (start, end) in placed:
                by_node[node] = placed[start, end]
    return _Tensors(module, by_node)
