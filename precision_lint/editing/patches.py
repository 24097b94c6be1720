"""Finds the names that a project replaces at run time, as a test does with `mock.patch`.

A fix that renames one of them takes the code out of the patch's reach.
"""

import ast
from collections.abc import Iterator

from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

_PATCHERS = frozenset({"patch", "object", "multiple", "setattr"})


@remembered
def of(facts: Facts, name: str) -> Site | None:
    """Where an attribute of this name is replaced, if it is anywhere."""
    workspace = facts.workspace
    modules = (
        workspace.module(path) for path in workspace.digests if name in workspace.words(path)
    )
    return next((site for module in modules for site in _patches(module, name)), None)


def _patches(module: Module, name: str) -> Iterator[Site]:
    imported = {
        (alias.asname or alias.name).partition(".")[0]
        for alias in module.parents
        if isinstance(alias, ast.alias)
    }
    for node in module.attributes.get(name, ()):
        if isinstance(node.ctx, ast.Store) and imported.intersection(syntax.dotted(node)[:1]):
            yield module.sites[node]
    for call in syntax.calls_in(module.tree):
        if syntax.called_name(call) in _PATCHERS:
            texts = [str(each.value) for each in call.args[:2] if isinstance(each, ast.Constant)]
            texts += [keyword.arg or "" for keyword in call.keywords]
            on_instance = syntax.dotted(syntax.argument(call, 0))[:1] == ("self",)
            if name in (text.rpartition(".")[2] for text in texts) and not on_instance:
                yield module.sites[call]
