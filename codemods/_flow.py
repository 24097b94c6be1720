"""Follows a value through the variables of one function, as the text has it."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from precision_lint.frameworks.keras import training
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


@lru_cache(maxsize=8)
def occurrences(scope: ast.AST) -> dict[str, list[ast.Name]]:
    """The variables of a function or module, in the order of the text."""
    found: dict[str, list[ast.Name]] = {}
    names = (node for node in ast.walk(scope) if isinstance(node, ast.Name))
    for node in sorted(names, key=lambda node: (node.lineno, node.col_offset)):
        found.setdefault(node.id, []).append(node)
    return found


def reads(target: Site) -> Iterator[Site]:
    """The places that may read what an assignment stores in a variable."""
    scope, after = target.scope, target.at(target.statement).position[2:4]
    hidden = after, after
    for node in occurrences(scope)[target.text]:
        use, at = target.at(node), (node.lineno, node.col_offset)
        if isinstance(node.ctx, ast.Load):
            if (at >= after and not hidden[0] <= at < hidden[1]) or _is_captured(use, scope):
                yield use
        elif at >= hidden[1] and isinstance(use.parent, ast.Assign) and use.scope is scope:
            hidden = use.at(use.statement).position[2:4], use.at(use.block[-1]).position[2:4]


def _is_captured(use: Site, scope: ast.AST) -> bool:
    inner = use.scope
    if inner is scope:
        return False
    return not any(type(node.ctx) is ast.Store for node in occurrences(inner).get(use.text, ()))


def direct_applications(call: Site) -> set[Site] | None:
    """The calls of `apply_gradients` that get what a call returns, if nothing else does."""
    found, pending = set(), [(call, False)]
    for use, paired in pending:
        outer = use.module.parents[use.parent] if type(use.parent) is ast.keyword else use.parent
        name = syntax.called_name(outer)
        match outer:
            case ast.Assign([ast.Name() as target]):
                pending += [e for r in reads(use.at(target)) if (e := (r, paired)) not in pending]
            case ast.IfExp(test) if test is not use.node:
                pending.append((use.at(outer), paired))
            case ast.Call(ast.Name("zip" | "list" | "tuple"), [first, *_]) if first is use.node:
                pending.append((use.at(outer), paired or name == "zip"))
            case _ if paired and name == "apply_gradients":
                found.add(use.at(outer))
            case _:
                return None
    return found if all(training.same_receiver(apply, call) for apply in found) else None
