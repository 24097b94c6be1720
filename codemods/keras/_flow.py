"""Follows a value through the variables of one function, as the text has it."""

import ast
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from precision_lint.frameworks.keras import training
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


@lru_cache(maxsize=8)
def occurrences(scope: ast.AST) -> dict[str, list[ast.Name]]:
    """The variables of a function or module, in the order of the text."""
    found: dict[str, list[ast.Name]] = {}
    names = (node for node in ast.walk(scope) if isinstance(node, ast.Name))
    for node in sorted(names, key=_start):
        found.setdefault(node.id, []).append(node)
    return found


def reads(target: Site) -> Iterator[Site]:
    """The places that may read what an assignment stores in a variable."""
    scope, after = target.scope, target.at(target.statement).position[2:4]
    nodes = occurrences(scope)[target.text]
    yield from _captured(target.at(scope)).get(target.text, ())
    hidden, end = (after, after), (vars(scope)["body"][-1].end_lineno, 0)
    for node in islice(nodes, bisect_left(nodes, after, key=_start), None):
        use, at = target.at(node), _start(node)
        if hidden[0] <= at < hidden[1] and hidden[1] >= end:
            return
        if isinstance(node.ctx, ast.Load):
            yield from () if hidden[0] <= at < hidden[1] else [use]
        elif at >= hidden[1] and isinstance(use.parent, ast.Assign) and use.scope is scope:
            hidden = use.at(use.statement).position[2:4], use.at(use.block[-1]).position[2:4]


def _start(node: ast.Name) -> tuple[int, int]:
    return node.lineno, node.col_offset


@lru_cache(maxsize=8)
def _captured(scope: Site) -> dict[str, list[Site]]:
    """Where the functions inside a scope read its variables, which they may do at any time."""
    found: dict[str, list[Site]] = {}
    for name, nodes in occurrences(scope.node).items():
        uses = [(scope.at(node), isinstance(node.ctx, ast.Store)) for node in nodes]
        own = {scope.node, *(use.scope for use, stored in uses if stored)}
        found[name] = [use for use, _ in uses if use.scope not in own]
    return found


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
