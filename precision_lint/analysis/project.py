"""The project index: every file, read and parsed only as far as a question needs."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from precision_lint.analysis.modules import Module
from precision_lint.analysis.resolver import Resolver
from precision_lint.analysis.summary import Summary, summarize
from precision_lint.analysis.warmth import Warmth
from precision_lint.config.settings import Settings
from precision_lint.config.targets import Targets
from precision_lint.source.document import Document, SourceError, load


class Footprint(NamedTuple):
    """The modules that a root's run loaded, while the group's warmth had this signature."""

    signature: str
    loaded: list[Path]


class Project:
    def __init__(
        self,
        settings: Settings,
        files: Sequence[Path],
        contents: Mapping[Path, bytes],
        summaries: Mapping[Path, Summary],
    ) -> None:
        self.settings = settings
        self.files = files
        self.resolver = Resolver(settings.root, files)
        self.targets = Targets(settings)
        self.warmth = Warmth(self)
        self.failures: dict[Path, SourceError] = {}
        self.footprints: dict[Path, Footprint] = {}
        self.edited: dict[Path, bytes] = {}
        """The files whose text has been replaced."""
        self._known = frozenset(files)
        self._data = dict(contents)
        self._summaries = dict(summaries)
        self._documents: dict[Path, Document] = {}
        self._modules: dict[Path, Module | None] = {}

    def data(self, path: Path) -> bytes:
        """A file's bytes. One that cannot be read is empty here, and reported if it is linted."""
        if path not in self._data:
            try:
                self._data[path] = path.read_bytes() if path in self._known else b""
            except OSError:
                self._data[path] = b""
        return self._data[path]

    def document(self, path: Path) -> Document:
        if path not in self._documents:
            self._documents[path] = load(path, self.data(path))
        return self._documents[path]

    def code(self, path: Path) -> bytes:
        """The bytes to search for words: for a notebook, those of its cells."""
        if path.suffix != ".ipynb":
            return self.data(path)
        try:
            return self.document(path).text.encode(errors="replace")
        except SourceError:
            return b""

    def summary(self, path: Path) -> Summary:
        if path not in self._summaries:
            self._summaries[path] = summarize(self.code(path))
        return self._summaries[path]

    def module(self, path: Path) -> Module | None:
        if path not in self._modules:
            self._modules[path] = None
            if path in self._known:
                try:
                    target = self.targets.choose(path, self.data(path)).target
                    self._modules[path] = Module(self.document(path), target)
                except SourceError as error:
                    self.failures[path] = error
        return self._modules[path]

    def replace(self, document: Document) -> None:
        """Take in a file's new text."""
        path = document.path
        self._data[path], self._documents[path] = document.data, document
        self.edited[path] = document.data
        self.footprints.clear()
        self._summaries.pop(path, None)
        self._modules.pop(path, None)
        vars(self).pop("imports", None)
        vars(self).pop("importers", None)
        self.warmth = Warmth(self)

    def release(self) -> None:
        """Drop the trees, which take far more memory than the text."""
        self._modules.clear()
        self._documents.clear()
        self.warmth = Warmth(self)

    @cached_property
    def imports(self) -> dict[Path, set[Path]]:
        """The files that each file imports."""
        return {path: self._imported_by(path) for path in self.files}

    @cached_property
    def importers(self) -> dict[Path, list[Path]]:
        found: dict[Path, list[Path]] = {path: [] for path in self.files}
        for path, imported in self.imports.items():
            for other in imported:
                found[other].append(path)
        return found

    def _imported_by(self, path: Path) -> set[Path]:
        summary = self.summary(path)
        found: set[Path | None] = set()
        for name, level, members in summary.imports:
            chain = self.resolver.resolve(path, name, level)
            if chain:
                found.update(chain)
                found.update(self.resolver.submodule(chain[-1], member) for member in members)
        if summary.dynamic:
            folder = str(path.parent)
            found.update(other for other in self.files if str(other).startswith(folder))
        return {other for other in found if other in self._known and other is not None} - {path}

    def groups(self) -> list[list[Path]]:
        """The files, split into groups that share no import and so can be analysed apart."""
        seen: set[Path] = set()
        groups = []
        for start in self.files:
            if start not in seen:
                group = [start]
                seen.add(start)
                for path in group:
                    near = {*self.imports[path], *self.importers[path]} - seen
                    seen |= near
                    group += near
                groups.append(sorted(group, key=str))
        return groups

    def is_worth_running(self, path: Path) -> bool:
        summary = self.summary(path)
        return summary.precision or (summary.framework and self.settings.assume_policy is not None)

    def roots(self, group: Sequence[Path], selected: Collection[Path]) -> list[Path]:
        """The modules to run. Only those that import a file can put a finding in it, but the fix
        for code that sets up precision may reach anywhere.
        """
        roots = self.warmth.roots(group)
        if any(path in self.warmth.compiling or self.mentions_precision(path) for path in selected):
            return roots
        above = _closure(selected, self.importers)
        waiting, needed = [path for path in roots if path in above], set(selected)
        while found := [path for path in waiting if self._may_load(path, needed)]:
            waiting = [path for path in waiting if path not in found]
            needed.update(found)
        return [path for path in roots if path in needed]

    def _may_load(self, root: Path, paths: set[Path]) -> bool:
        known, signature = self.footprints.get(root), self.warmth.signature
        return known is None or known.signature != signature or not paths.isdisjoint(known.loaded)

    def imported_from(self, paths: Collection[Path]) -> set[Path]:
        """These files, and all that they import, directly or not."""
        return _closure(paths, self.imports)

    def is_exported(self, module: Module, name: str) -> bool:
        """Whether another module may take a name from this one."""
        stem = re.escape(module.path.stem)
        taken = rf"\b{stem}\s+import\s+(\([^)]*|[^\n]*)(\b{name}\b|\*)".encode()
        taken += (
            rf"|\b{stem}\.{name}\b|\b{stem}\s+as\s+(?P<as>\w+)[\s\S]*\b(?P=as)\.{name}\b".encode()
        )
        importers = self.importers[module.path]
        return stem == "__init__" or any(re.search(taken, self.code(path)) for path in importers)

    def mentions_precision(self, path: Path) -> bool:
        return self.summary(path).precision or path in self.warmth.names

    def is_test(self, path: Path) -> bool:
        return path.stem.startswith("test_") or path.stem.endswith(("_test", "conftest"))

    def is_legacy(self, path: Path) -> bool:
        return self.summary(path).legacy

    def acts_on_import(self, path: Path) -> bool:
        return path in self.warmth.acting

    def is_warm(self, module: Module, node: ast.AST, *, loosely: bool = False) -> bool:
        known = self.warmth.settled
        if (node, loosely) not in known:
            known[node, loosely] = self.warmth.covers(module, node, loosely=loosely)
        return known[node, loosely]

    def may_rebind(self, package: Path, name: str) -> bool:
        """Whether a package's `__init__` may bind the name of one of its modules."""
        return name.encode() in self.data(package)


def _closure(start: Collection[Path], edges: Mapping[Path, Collection[Path]]) -> set[Path]:
    found, pending = set(start), list(start)
    while pending:
        new = set(edges[pending.pop()]) - found
        found |= new
        pending += new
    return found
