"""Finds each use of a deprecated name in the text, whether or not the analysis ran that code."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from precision_lint.frameworks.torch import events, symbols
from precision_lint.interpreter.bindings import Import
from precision_lint.interpreter.events import RuledOut
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import SCOPES, Module, Site

_SPELLINGS = [frozenset(name.split(".")[1:]) for name in symbols.DEPRECATED]
"""The words that a module needs to spell each name."""


class Use(NamedTuple):
    """An expression that means a name. It goes through the import at `holder`, if through any."""

    site: Site
    name: str
    holder: Site | None


@remembered
def mentions(facts: Facts, module: Module) -> list[Use]:
    """Every longest dotted name that begins with an import of PyTorch or Apex."""
    dead = {o.site.node for o in facts.observed(RuledOut) if o.site.module is module}
    imports: dict[str, list[tuple[Site, Import]]] = {}
    for alias, found in facts.imports(module).items():
        site = module.sites[alias]
        if found.api.path.startswith(("torch", "apex")) and dead.isdisjoint(site.ancestors()):
            imports.setdefault(found.name, []).append((site, found))
    uses = []
    for name, candidates in imports.items():
        nodes = module.names.get(name, ())
        stores = [module.sites[node] for node in nodes if isinstance(node.ctx, ast.Store)]
        for node in nodes:
            site = module.sites[node]
            around = [site.node, *site.ancestors()]
            if isinstance(node.ctx, ast.Load) and dead.isdisjoint(around):
                uses += _resolved(site, around, candidates, stores)
    return sorted(uses, key=lambda use: use.site.position)


def _resolved(
    site: Site, around: list[ast.AST], imports: list[tuple[Site, Import]], stores: list[Site]
) -> list[Use]:
    for scope in (node for node in around if isinstance(node, SCOPES)):
        own = [(alias, found) for alias, found in imports if alias.scope is scope]
        if _is_a_variable(site.text, stores, scope):
            return []
        if own:
            earlier = [each for each in own if each[0].position < site.position] or own
            holder, found = earlier[-1]
            if len({each.api.path for _, each in own}) > 1 and len(earlier) > 1:
                return []
            path = found.api.path
            while (
                isinstance(site.parent, ast.Attribute)
                and symbols.spelling(path)[0] not in symbols.DEPRECATED
            ):
                path, site = f"{path}.{site.parent.attr}", site.at(site.parent)
            return [Use(site, symbols.spelling(path)[0], holder)]
    return []


def _is_a_variable(name: str, stores: list[Site], scope: ast.AST) -> bool:
    """Whether a scope binds the name to something else than None, which nothing can call."""
    parameters = ast.walk(scope.args) if hasattr(scope, "args") else ()
    return any(getattr(node, "arg", None) == name for node in parameters) or any(
        store.scope is scope
        and getattr(getattr(store.parent, "value", store), "value", 0) is not None
        for store in stores
    )


def other_binding(facts: Facts, use: Use) -> Site | None:
    """Where the scope of a use's import binds the same name to something else, in live code."""
    if use.holder is None:
        return None
    module, imports = use.site.module, facts.imports(use.site.module)
    ours = next(each for alias, each in imports.items() if alias is use.holder.node)
    dead = {o.site.node for o in facts.observed(RuledOut) if o.site.module is module}
    for node in module.parents:
        if isinstance(node, ast.alias):
            is_same = node in imports and imports[node].api.path == ours.api.path
            binds = (node.asname or node.name.partition(".")[0]) == ours.name and not is_same
        else:
            binds = isinstance(node, syntax.DEFINITIONS) and node.name == ours.name
        site = module.sites[node]
        if binds and site.scope is use.holder.scope and dead.isdisjoint([node, *site.ancestors()]):
            return site
    globals_ = (node for node in module.parents if isinstance(node, ast.Global))
    return next((module.sites[node] for node in globals_ if ours.name in node.names), None)


def uses(facts: Facts) -> Iterator[Use]:
    words = facts.workspace.words
    modules = (m for m in facts.scripts if any(map(words(m.path).issuperset, _SPELLINGS)))
    written = [u for m in modules for u in mentions(facts, m) if u.name in symbols.DEPRECATED]
    yield from written
    seen = {use.site for use in written}
    for call in facts.observed(events.Named):
        callee = getattr(call.site.node, "func", None)
        is_member = isinstance(callee, ast.Attribute) and call.name.endswith(f".{callee.attr}")
        if isinstance(callee, ast.Name):  # Another module of the project passes the import on.
            stores = (node.ctx for node in call.site.module.names[callee.id])
            imported = {
                each.bound for each in facts.workspace.outline(call.site.module.path).imports
            }
            is_member = bool(imported & {callee.id, "*"}) and ast.Store not in map(type, stores)
        if callee and is_member and call.site.at(callee) not in seen:
            yield Use(call.site.at(callee), call.name, None)


def new_home(facts: Facts, holder: Site) -> tuple[str, str] | None:
    """The module and name that an import of something deprecated can take in its place.

    It has none if what it binds is passed on, or is imported more than once in its scope.
    """
    module = holder.module
    imports = facts.imports(module)
    found = next(each for alias, each in imports.items() if alias is holder.node)
    name = symbols.spelling(found.api.path)[0]
    ours = [use for use in mentions(facts, module) if use.holder is holder]
    twins = [
        a
        for a, each in imports.items()
        if each.name == found.name and holder.at(a).scope is holder.scope
    ]
    shared = isinstance(holder.scope, ast.Module) and facts.workspace.is_exported(
        module, found.name
    )
    if shared or len(twins) > 1 or not all(use.name in symbols.DEPRECATED for use in ours):
        return None
    dead = {o.site.node for o in facts.observed(RuledOut) if o.site.module is module}
    if any(dead.intersection(holder.at(n).ancestors()) for n in module.names.get(found.name, ())):
        return None  # A fallback for an older version still needs it.
    if any(".autocast_mode." in use.site.text or ".grad_scaler." in use.site.text for use in ours):
        return None
    if name in symbols.OLD_MODULES:
        return (
            ("torch", "amp") if isinstance(found.statement, ast.ImportFrom) else ("", "torch.amp")
        )
    if name in symbols.DEPRECATED and ".amp." in name:
        return "torch.amp", name.rpartition(".")[2]
    return None
