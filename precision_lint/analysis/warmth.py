"""Finds the modules that are worth running, by following names from those that set a policy.

A definition is warm if it sets a policy or makes a wrapper, or mentions a name that is warm. This
errs towards too much, which only costs time.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from precision_lint.analysis.modules import Module
from precision_lint.keras import words

if TYPE_CHECKING:
    from precision_lint.analysis.project import Project

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_WARM = re.compile(words.WARM)
_WARM_BYTES = re.compile(words.WARM.encode())
_PROSE = re.compile(r'(?s)""".*?"""|(?<!\S)# [^\n]*')
_WORD = re.compile(r"\w+")
_PRECISION = tuple(word.decode() for word in words.PRECISION)


class Warmth:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.names: dict[Path, set[str]] = {}
        """The warm names in each module that is worth running."""
        self.acting: set[Path] = set()
        """The modules that may set a policy by being imported."""
        self.compiling: set[Path] = set()
        """The modules whose calls of `compile` a policy's loss scale may have to reach."""
        self._methods: dict[Path, set[str]] = {}
        self._exports: dict[Path, set[str]] = {}
        self._words: dict[ast.AST, frozenset[str]] = {}

    def roots(self, group: Sequence[Path]) -> list[Path]:
        """The modules of a group to run."""
        project = self._project
        pending = [path for path in group if project.summary(path).precision]
        for path in pending:
            self.names.setdefault(path, set())
        while pending:
            pending += self._spread(pending.pop())
        if any(project.summary(path).scaled_policy for path in group):
            self.compiling.update(path for path in group if project.summary(path).compiles)
        warm = self.names.keys() | self.compiling
        return [path for path in group if path in warm or project.is_worth_running(path)]

    def covers(self, module: Module, node: ast.AST, *, loosely: bool) -> bool:
        """Whether a function is warm or, if `loosely`, may hold anything to do with precision."""
        if loosely and module.path in self.compiling and ".compile(" in module.source(node):
            return True
        if module.path not in self.names:
            return False
        if self._is_warm(module, node):
            return True
        if not self._methods.get(module.path, set()).isdisjoint(self._words[node]):
            return True
        source = module.source(node) if loosely else ""
        return any(word in source for word in _PRECISION)

    def _is_warm(self, module: Module, node: ast.AST) -> bool:
        if node not in self._words:
            code = _PROSE.sub("", module.source(node))
            self._words[node] = frozenset(["" if _WARM.search(code) else "-", *_WORD.findall(code)])
        return "" in self._words[node] or not self.names[module.path].isdisjoint(self._words[node])

    def _spread(self, path: Path) -> Iterator[Path]:
        """Work out a module's warm names, and yield the importers that gain one."""
        project = self._project
        if not self.names[path] and path not in self.acting and not _WARM_BYTES.search(project.code(path)):
            return
        module = project.module(path)
        if module is None:
            return
        names, exports = self.names[path], self._exports.setdefault(path, set())
        cold = list(_top_level(module.tree.body))
        while warm := [node for node in cold if self._is_warm(module, node)]:
            cold = [node for node in cold if node not in warm]
            for node in warm:
                bound = _bound_names(node, names)
                names.update(bound)
                exports.update(bound)
                if isinstance(node, ast.ClassDef):
                    self._note_methods(module, node)
                elif not isinstance(node, _DEFINITIONS) and _calls(node):
                    self.acting.add(path)
        if path.name == "__init__.py" or any("*" in i[2] for i in project.summary(path).imports):
            exports |= names
        for importer in project.importers[path]:
            if self._hand_on(path, importer):
                yield importer

    def _note_methods(self, module: Module, cls: ast.ClassDef) -> None:
        """Method names are too common to spread warmth, but say what to run in a warm module."""
        known = self._methods.setdefault(module.path, set())
        methods = [node for node in cls.body if isinstance(node, _DEFINITIONS)]
        for _ in range(3):
            known.update(m.name for m in methods if self.covers(module, m, loosely=False))
            known.discard("__init__")

    def _hand_on(self, path: Path, importer: Path) -> bool:
        project = self._project
        code = project.code(importer)
        passes_all = importer.name == "__init__.py" or b"import *" in code
        used = {name for name in self._exports[path] if passes_all or name.encode() in code}
        acts = path in self.acting and importer not in self.acting
        if used and not passes_all:
            used &= set(_WORD.findall(code.decode(errors="replace")))
        if not used and not acts:
            return False
        self._methods.setdefault(importer, set()).update(self._methods.get(path, ()))
        known = self.names.setdefault(importer, set())
        fresh = acts or not used <= known
        known |= used
        if acts:
            self.acting.add(importer)
        return fresh


def _top_level(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that an import runs."""
    for node in block:
        if isinstance(node, ast.If):
            if "__name__" not in ast.dump(node.test):
                yield from _top_level([*node.body, *node.orelse])
        elif isinstance(node, ast.Try):
            handlers = [step for handler in node.handlers for step in handler.body]
            yield from _top_level([*node.body, *handlers, *node.orelse])
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            yield node


def _calls(node: ast.stmt) -> bool:
    return any(isinstance(inner, ast.Call) for inner in ast.walk(node))


def _bound_names(node: ast.stmt, warm: set[str]) -> list[str]:
    if isinstance(node, _DEFINITIONS):
        return [node.name]
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [
            alias.asname or alias.name.rpartition(".")[2]
            for alias in node.names
            if alias.name in warm or _WARM.search(alias.name)
        ]
    return [
        n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    ]
