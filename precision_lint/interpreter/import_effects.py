"""What an import statement binds."""

import ast
from pathlib import Path
from typing import NamedTuple

from precision_lint.interpreter.objects import Api, Imported, ProjectModule
from precision_lint.interpreter.semantics import Vocabulary
from precision_lint.interpreter.values import Value, one
from precision_lint.workspace.modules import Site
from precision_lint.workspace.resolver import Resolver


class Import(NamedTuple):
    """An import that binds `name` to something outside the project."""

    statement: ast.Import | ast.ImportFrom
    name: str
    api: Api


class Effect:
    def __init__(self, resolver: Resolver, vocabulary: Vocabulary, statement: Site) -> None:
        self.paths: list[Path] = []
        """The modules of the project that are imported, in order."""
        self.bindings: list[tuple[str, Value]] = []
        self.star: Api | ProjectModule | None = None
        self.versioned: list[Api] = []
        """The names in the statement that differ between versions."""
        self.outside: dict[ast.alias, Import] = {}
        self._resolver, self._vocabulary = resolver, vocabulary
        node = statement.node
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            site = statement.at(alias)
            bound: Api | ProjectModule | Imported
            if isinstance(node, ast.ImportFrom):
                name = alias.asname or alias.name
                named = bound = self._taken(node, alias.name, site)
            else:
                name = alias.asname or alias.name.partition(".")[0]
                named = self.locate(alias.name, 0, site)
                bound = self.locate(alias.name if alias.asname else name, 0, site)
            if isinstance(named, Api) and named.origin is not None:
                self.versioned.append(named)
            if name != "*":
                self.bindings.append((name, one(bound)))
                if isinstance(bound, Api) and isinstance(node, ast.Import | ast.ImportFrom):
                    self.outside[alias] = Import(node, name, bound)

    def locate(self, name: str, level: int, site: Site) -> Api | ProjectModule:
        chain = self._resolver.resolve(site.module.path, name, level)
        self.paths += [path for path in chain if path not in self.paths]
        return ProjectModule(chain[-1]) if chain else self._vocabulary.api("." * level + name, site)

    def _taken(self, node: ast.ImportFrom, name: str, site: Site) -> Api | ProjectModule | Imported:
        """What one name of a `from` import stands for. For `*`, that is the module."""
        source = self.locate(node.module or "", node.level, site)
        if name == "*":
            self.star = source
            return source
        if isinstance(source, Api):
            return self._vocabulary.api(f"{source.path}.{name}", site)
        if inner := self._resolver.submodule(source.path, name):
            self.paths.append(inner)
        return Imported(source, name)
