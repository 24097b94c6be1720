"""A parsed file, and places in it."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from precision_lint.config.settings import Target
from precision_lint.source.document import Document

if TYPE_CHECKING:
    from precision_lint.analysis.bindings import Effect
    from precision_lint.analysis.values import Value

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)

Place = tuple[str, int, int]
"""Names a statement or function without holding on to its tree."""


class Span(NamedTuple):
    """A stretch of a module's text, in characters."""

    start: int
    end: int


class Module:
    """Offsets and parents are worked out on first use, which is usually at a finding."""

    def __init__(self, document: Document, target: Target) -> None:
        self.document = document
        self.path = document.path
        self._name = str(document.path)
        self.text = document.text
        self.tree = document.parse()
        self.target = target
        self.sites = _Sites(self)
        self.constants: dict[ast.AST, Value] = {}
        self.imports: dict[ast.AST, Effect] = {}
        """The effect of each import statement that has been run."""

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._lines)]

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        found: dict[ast.AST, ast.AST] = {}
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:  # `ast.walk` and `ast.iter_child_nodes` take four times as long
            for field in node.__dict__.values():
                for child in field if type(field) is list else (field,):
                    if isinstance(child, ast.AST):
                        found[child] = node
                        nodes.append(child)
        return found

    @cached_property
    def names(self) -> dict[str, list[ast.Name]]:
        """Every occurrence of each variable name."""
        found: dict[str, list[ast.Name]] = {}
        for node in self.parents:
            if isinstance(node, ast.Name):
                found.setdefault(node.id, []).append(node)
        return found

    def place(self, node: ast.AST) -> Place:
        at = vars(node)
        return self._name, at["lineno"], at["col_offset"]

    def span(self, node: ast.AST) -> Span:
        at = vars(node)
        return Span(
            self._offset(at["lineno"], at["col_offset"]),
            self._offset(at["end_lineno"], at["end_col_offset"]),
        )

    def source(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def lines(self, span: Span) -> Span:
        """The whole lines that a span touches, with the last one's line feed."""
        first = self._starts[bisect_right(self._starts, span.start) - 1]
        return Span(first, min(self._starts[bisect_right(self._starts, span.end)], len(self.text)))

    def _offset(self, row: int, byte: int) -> int:
        line = self._lines[row - 1]
        column = byte if line.isascii() else len(line.encode()[:byte].decode(errors="ignore"))
        return self._starts[row - 1] + column


class _Sites(dict[ast.AST, "Site"]):
    """Each node's site, made once, since every run asks for it."""

    def __init__(self, module: Module) -> None:
        self._module = module

    def __missing__(self, node: ast.AST) -> Site:
        made = self[node] = Site(self._module, node)
        return made


class Site(NamedTuple):
    """A node, with the module that holds it."""

    module: Module
    node: ast.AST

    @property
    def span(self) -> Span:
        return self.module.span(self.node)

    @property
    def text(self) -> str:
        return self.module.source(self.node)

    @property
    def parent(self) -> ast.AST:
        return self.module.parents[self.node]

    def at(self, node: ast.AST) -> Site:
        return Site(self.module, node)

    def ancestors(self) -> Iterator[ast.AST]:
        node = self.module.parents.get(self.node)
        while node is not None:
            yield node
            node = self.module.parents.get(node)

    @property
    def statement(self) -> ast.stmt:
        return next(n for n in (self.node, *self.ancestors()) if isinstance(n, ast.stmt))

    @property
    def block(self) -> list[ast.stmt]:
        """The list of statements that holds this site's statement."""
        statement = self.statement
        fields = vars(self.module.parents[statement]).values()
        return next(field for field in fields if isinstance(field, list) and statement in field)

    @property
    def scope(self) -> ast.AST:
        return next(node for node in self.ancestors() if isinstance(node, SCOPES))

    @property
    def call(self) -> ast.Call | None:
        """The call of this expression, if it is being called."""
        parent = self.parent
        return parent if isinstance(parent, ast.Call) and parent.func is self.node else None

    def __str__(self) -> str:
        where = self.module.document.locate(self.span.start)
        cell = "" if where.cell is None else f"cell {where.cell}:"
        return f"{self.module.path.name}:{cell}{where.row}"
