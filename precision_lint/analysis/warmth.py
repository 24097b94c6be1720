"""Finds the modules that are worth running, by following names from those that set a policy.

A definition is warm if it sets a policy or makes a wrapper, or mentions a name that is warm. This
errs towards too much, which only costs time.
"""

from __future__ import annotations

import ast
import pickle
import re
from collections.abc import Collection, Iterator, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING

from precision_lint.analysis.modules import Module
from precision_lint.keras import words

if TYPE_CHECKING:
    from precision_lint.analysis.project import Project

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_WARM = re.compile(words.WARM)
_PROSE = re.compile(r'(?s)""".*?"""|(?<!\S)# [^\n]*')
_CHAIN = re.compile(r"\b\w+(?:\.\w+)+")
_IMPORT_AS = re.compile(r"import (?:\([^)]*|[^\n]*)")
_ALIAS = re.compile(r"\b(\w+) as (\w+)")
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
        self.settled: dict[tuple[ast.AST, bool], bool] = {}
        """The answers of `covers`, once the names have stopped spreading."""
        self.signature = ""
        """Changes whenever a run could follow other calls through unchanged modules."""
        self._methods: dict[Path, set[str]] = {}
        self._exports: dict[Path, set[str]] = {}
        self._taken: dict[Path, set[str]] = {}
        self._offered: dict[Path, set[str]] = {}
        self._users: dict[Path, dict[Path, None]] = {}
        self._chains: dict[Path, dict[str, set[str]]] = {}
        self._adopted = b""
        self._direct: dict[ast.AST, bool] = {}
        self._words: dict[ast.AST, frozenset[str]] = {}

    def roots(self, group: Sequence[Path]) -> list[Path]:
        """The modules of a group to run."""
        project = self._project
        wave = [path for path in group if project.summary(path).precision]
        for path in wave:
            self.names.setdefault(path, set())
        while wave:  # A package that gains names from many modules hands them on only once.
            wave = list(dict.fromkeys(importer for path in wave for importer in self._spread(path)))
        if any(project.summary(path).scaled_policy for path in group):
            self.compiling.update(path for path in group if project.summary(path).compiles)
        self.settled.clear()
        self.signature = blake2b(repr((self._listed(), *map(str, group))).encode()).hexdigest()[:32]
        warm = self.names.keys() | self.compiling
        return [path for path in group if path in warm or project.is_worth_running(path)]

    def _listed(self) -> object:
        tables = (self.names, self._methods, self._taken)
        named = [sorted((str(path), sorted(names)) for path, names in t.items()) for t in tables]
        return named, [sorted(map(str, paths)) for paths in (self.acting, self.compiling)]

    def packed(self) -> bytes:
        """What `roots` found, for another process to `adopt`."""
        return pickle.dumps((self.names, self._methods, self._taken, self.acting, self.compiling))

    def adopt(self, packed: bytes) -> None:
        if packed != self._adopted:
            found = pickle.loads(packed)
            self.names, self._methods, self._taken, self.acting, self.compiling = found
            self._adopted = packed
            self.settled.clear()

    def covers(self, module: Module, node: ast.AST, *, loosely: bool) -> bool:
        """Whether a function is warm or, if `loosely`, may hold anything to do with precision."""
        if loosely and module.path in self.compiling and ".compile(" in module.source(node):
            return True
        if module.path not in self.names:
            return False
        if self._is_warm(module, node):
            return True
        source = module.source(node)
        if self._mentions(node, source, self._methods.get(module.path, ())):
            return True
        return loosely and any(word in source for word in _PRECISION)

    def is_only_a_link(self, module: Module, name: str) -> bool:
        """Whether a definition merely leads to warm code, and will be run from its own callers."""
        return (
            name in self._taken.get(module.path, ())
            and not self._project.summary(module.path).precision
        )

    def _is_warm(self, module: Module, node: ast.AST) -> bool:
        source = module.source(node)
        if any(hint in source for hint in words.WARM_HINTS):
            if node not in self._direct:
                self._direct[node] = _WARM.search(_PROSE.sub("", source)) is not None
            if self._direct[node]:
                return True
        return self._mentions(node, source, self.names[module.path])

    def _mentions(self, node: ast.AST, source: str, names: Collection[str]) -> bool:
        if node not in self._words:
            if not any(name in source for name in names):
                return False
            self._words[node] = frozenset(_WORD.findall(_PROSE.sub("", source)))
        return not self._words[node].isdisjoint(names)

    def _spread(self, path: Path) -> Iterator[Path]:
        """Work out a module's warm names, and yield the importers that gain one."""
        project = self._project
        module = project.module(path)
        if module is None:
            return
        names, exports = self.names[path], self._exports.setdefault(path, set())
        suspect = False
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
                    suspect = True
        if suspect and path not in self.acting and _sets_policy(module, project):
            self.acting.add(path)
        fresh = exports - self._offered.setdefault(path, set())
        self._offered[path] |= fresh
        for importer in project.importers[path] if fresh or path in self.acting else ():
            if self._hand_on(path, importer, fresh):
                yield importer
        methods = self._methods.get(path, set())
        for user in self._users.get(path, ()):
            if not methods <= self._methods.setdefault(user, set()):
                self._methods[user] |= methods
                yield user

    def _note_methods(self, module: Module, cls: ast.ClassDef) -> None:
        """Method names are too common to spread warmth, but say what to run in a warm module."""
        known = self._methods.setdefault(module.path, set())
        methods = [node for node in cls.body if isinstance(node, _DEFINITIONS)]
        while cold := [m for m in methods if m.name not in known and m.name != "__init__"]:
            warm = [m.name for m in cold if self.covers(module, m, loosely=False)]
            if not warm:
                break
            known.update(warm)

    def _hand_on(self, path: Path, importer: Path, offered: set[str]) -> bool:
        """Whether an importer gains a warm name, or starts to act on being imported."""
        summary = self._project.summary(importer)
        if self._project.is_test(importer) and not summary.precision and not summary.compiles:
            return False
        imports = summary.imports
        stem = path.parent.name if path.stem == "__init__" else path.stem
        taken = {
            n for module, _, names in imports if module.endswith(stem) or not module for n in names
        }
        passes_all = "*" in taken or (
            importer.stem == "__init__" and importer.parent in path.parents
        )
        used = (
            offered if passes_all else (offered & taken) | self._attributes(importer, stem, offered)
        )
        acts = path in self.acting and importer not in self.acting
        if not used and not acts:
            return False
        self._users.setdefault(path, {})[importer] = None
        known = self.names.setdefault(importer, set())
        fresh = acts or not used <= known
        known |= used
        if not passes_all:
            self._taken.setdefault(path, set()).update(used)
        else:
            self._exports.setdefault(importer, set()).update(used)
        if acts:
            self.acting.add(importer)
        return fresh

    def _attributes(self, importer: Path, stem: str, offered: set[str]) -> set[str]:
        """The offered names that a file reads from the module, under its own name or an alias."""
        if importer not in self._chains:
            code = self._project.code(importer)
            if stem.encode() not in code or not any(
                f".{name}".encode() in code for name in offered
            ):
                return set()
            self._chains[importer] = _chains(code.decode(errors="replace"))
        chains = self._chains[importer]
        return offered & chains.get(stem, set())


def _sets_policy(module: Module, project: Project) -> bool:
    from precision_lint.analysis.episodes import sets_policy_on_import

    return sets_policy_on_import(project, module)


def _chains(code: str) -> dict[str, set[str]]:
    """For each name, those that follow it in some dotted chain."""
    found: dict[str, set[str]] = {}
    for chain in set(_CHAIN.findall(code)):
        parts = chain.split(".")
        for index, part in enumerate(parts[:-1]):
            found.setdefault(part, set()).update(parts[index + 1 :])
    for name, alias in (pair for line in _IMPORT_AS.findall(code) for pair in _ALIAS.findall(line)):
        found.setdefault(name, set()).update(found.get(alias, ()))
    return found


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
