"""What an import statement binds. That is the same in every run, so it is worked out once."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import NamedTuple

from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Deferred, ProjectModule
from precision_lint.analysis.resolver import Resolver
from precision_lint.analysis.values import Value, one


class Import(NamedTuple):
    """An import that binds `name` to something outside the project."""

    statement: ast.Import | ast.ImportFrom
    name: str
    api: Api


class Effect:
    def __init__(self) -> None:
        self.paths: list[Path] = []
        """The modules of the project that are imported, in order."""
        self.bindings: list[tuple[str, Value]] = []
        self.star: Api | ProjectModule | None = None
        self.symbols: list[tuple[Api, Site]] = []
        """Where the statement names the mixed-precision API."""
        self.outside: dict[ast.alias, Import] = {}


def locate(
    resolver: Resolver, name: str, level: int, site: Site
) -> tuple[Api | ProjectModule, list[Path]]:
    """A module, and the files of the project that importing it runs."""
    chain = resolver.resolve(site.module.path, name, level)
    return (ProjectModule(chain[-1]) if chain else Api("." * level + name, site)), chain


def effect_of(resolver: Resolver, statement: Site) -> Effect:
    known = statement.module.imports
    if statement.node not in known:
        known[statement.node] = _effect(resolver, statement)
    return known[statement.node]


def _effect(resolver: Resolver, statement: Site) -> Effect:
    node, effect = statement.node, Effect()
    assert isinstance(node, ast.Import | ast.ImportFrom)
    for alias in node.names:
        site = statement.at(alias)
        bound: Api | ProjectModule | Deferred
        named: object
        if isinstance(node, ast.Import):
            name = alias.asname or alias.name.partition(".")[0]
            named, paths = locate(resolver, alias.name, 0, site)
            bound, above = locate(resolver, alias.name if alias.asname else name, 0, site)
            effect.paths += [*paths, *above]
        else:
            name = alias.asname or alias.name
            named = bound = _taken(resolver, node, site, effect)
        if isinstance(named, Api) and named.symbol is not None:
            effect.symbols.append((named, site))
        if name != "*":
            effect.bindings.append((name, one(bound)))
            if isinstance(bound, Api):
                effect.outside[alias] = Import(node, name, bound)
    effect.paths = list(dict.fromkeys(effect.paths))
    return effect


def _taken(
    resolver: Resolver, node: ast.ImportFrom, site: Site, effect: Effect
) -> Api | ProjectModule | Deferred:
    """What one name of a `from` import stands for. For `*`, that is the module."""
    name: str = vars(site.node)["name"]
    source, paths = locate(resolver, node.module or "", node.level, site)
    effect.paths += paths
    if name == "*":
        effect.star = source
        return source
    if isinstance(source, Api):
        return Api(f"{source.path}.{name}", site)
    if inner := resolver.submodule(source.path, name):
        effect.paths.append(inner)
    return Deferred(source, name)
