"""Finds what a round of fixes has made pointless: imports, and choices between equal things."""

import ast
import re
from collections.abc import Callable, Iterator

from precision_lint.editing import style
from precision_lint.editing.steps import Reimport, Replace, Step, Unwrap
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Module


def steps(before: Module, after: Module, is_exported: Callable[[str], bool]) -> list[Step]:
    known = {ast.dump(step.site.node) for step in _pointless(before)}
    folded = [step for step in _pointless(after) if ast.dump(step.site.node) not in known]
    orphans = () if variables.is_reflected(after) else _orphans(before, after, is_exported)
    return [*folded, *orphans]


def _pointless(module: Module) -> Iterator[Step]:
    for node in module.parents:
        match node:
            case ast.If(test, body, other) if len(body) == len(other) and style.is_pure(test):
                alike = all(map(syntax.same, body, other))
                if alike and body[0].lineno > (test.end_lineno or 0):
                    yield Unwrap(module.sites[node])
            case ast.IfExp(test, first, second) if style.is_pure(test):
                if syntax.same(first, second):
                    yield Replace(module.sites[node], (module.sites[first],))
            case ast.Assign([ast.Name(target)], ast.Name(value)) if target == value:
                if not isinstance(module.sites[node].scope, ast.ClassDef):
                    yield Replace(module.sites[node], ())


def _orphans(before: Module, after: Module, is_exported: Callable[[str], bool]) -> Iterator[Step]:
    unused = {
        syntax.bound_by(n)[0] for n in before.parents if isinstance(n, ast.alias)
    } - before.names.keys()
    magics = "\n".join(re.findall(r"(?m)^\s*[%!].*", "\n".join(after.document.sources().values())))
    wanted = after.names.keys() | unused | after.strings | {*re.findall(r"\w+", magics), "*"}
    for node in after.parents:
        if isinstance(node, ast.Import | ast.ImportFrom):
            gone = [
                a
                for a in node.names
                if syntax.bound_by(a)[0] not in wanted and not is_exported(syntax.bound_by(a)[0])
            ]
            if len(gone) < len(node.names):
                yield from (Reimport(after.sites[alias]) for alias in gone)
            elif len(after.sites[node].block) > 1:  # Alone in a `try`, it tests something.
                yield Replace(after.sites[node], ())
