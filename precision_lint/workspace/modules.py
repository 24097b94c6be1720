"""A parsed file, and places in it."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from precision_lint.config.settings import Target
from precision_lint.source.document import Document
from precision_lint.workspace.syntax import bound_by, dotted, inner_statements, walk

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)

Position = tuple[int, int, int, int, str]
"""Where a node begins and ends, and its kind. This names it without a tree."""
_Node = TypeVar("_Node", bound=ast.AST)
_TOP: Position = (0, 0, 0, 0, "Module")


class Span(NamedTuple):
    """A stretch of a module's text, in characters."""

    start: int
    end: int


class Module:
    """Its tree, offsets and parents are worked out on first use."""

    def __init__(self, document: Document, target: Target) -> None:
        self.document = document
        self.path = document.path
        self.text = document.text
        self.target = target
        self.sites = _Sites(self)
        self.memo: dict[object, Any] = {}
        """What the interpreter has worked out about a node, once and for all."""
        self._variables: dict[ast.AST, list[str]] = {}
        self._placed: dict[Position, Site] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return module_at, (str(self.path),)

    @cached_property
    def tree(self) -> ast.Module:
        return self.document.parse()

    @property
    def is_parsed(self) -> bool:
        return "tree" in vars(self)

    def dismantle(self) -> None:
        """Free the tree of a module that is no longer used.

        Left to the garbage collector, that would take longer than parsing it did.
        """
        for site in self._placed.values():
            vars(site).pop("node", None)
        for node in self.tree.body if self.is_parsed else ():
            members = node.body if isinstance(node, ast.ClassDef) else []
            for definition in (*members, node):
                vars(definition).clear()
        document, target = self.document, self.target
        vars(self).clear()
        self.document, self.path, self.text, self.target = (
            document,
            document.path,
            document.text,
            target,
        )

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._lines)]

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return _parents(self.tree)

    def parents_around(self, site: Site) -> Mapping[ast.AST, ast.AST]:
        """Those of `parents` that lead up from a place. In a method, no other needs to be read."""
        if "parents" in vars(self):
            return self.parents
        row = site.position[0]
        outer: list[Any] = [self.tree]
        while len(outer) == 1 or type(outer[-1]) is ast.ClassDef:
            inner = (n for n in outer[-1].body if n.lineno < row <= (n.end_lineno or 0))
            if (found := next(inner, None)) is None:
                return self.parents
            outer.append(found)
        if (outer[-1], _parents) not in self.memo:
            above = dict(zip(outer[1:], outer, strict=False))
            self.memo[outer[-1], _parents] = _parents(outer[-1]) | above
        known: dict[ast.AST, ast.AST] = self.memo[outer[-1], _parents]
        return known if site.node in known else self.parents

    @cached_property
    def nodes(self) -> dict[Position, ast.AST]:
        return {_position(node): node for node in (self.tree, *self.parents)}

    @cached_property
    def expression_statements(self) -> set[tuple[int, ...]]:
        statements = list(self.tree.body)
        for node in statements:
            statements += inner_statements(node) if hasattr(node, "body") else ()
        return {_position(node.value)[:4] for node in statements if type(node) is ast.Expr}

    @cached_property
    def names(self) -> dict[str, list[ast.Name]]:
        """Every occurrence of each variable name."""
        found: dict[str, list[ast.Name]] = {}
        for node in self.parents:
            if isinstance(node, ast.Name):
                found.setdefault(node.id, []).append(node)
        return found

    @cached_property
    def binders(self) -> dict[str, list[ast.AST]]:
        """What else binds each name, or declares it `global` or `nonlocal`."""
        found: dict[str, list[ast.AST]] = {}
        for node in self.parents:
            for name in bound_by(node):
                found.setdefault(name, []).append(node)
        return found

    @cached_property
    def attributes(self) -> dict[str, list[ast.Attribute]]:
        """Every occurrence of each attribute name."""
        found: dict[str, list[ast.Attribute]] = {}
        for node in self.parents:
            if isinstance(node, ast.Attribute):
                found.setdefault(node.attr, []).append(node)
        return found

    @cached_property
    def strings(self) -> set[str]:
        """The first name in each string, as `__all__` or an annotation may hold one."""
        texts = (node.value for node in self.parents if isinstance(node, ast.Constant))
        return {text.partition(".")[0] for text in texts if isinstance(text, str)}

    @cached_property
    def chains(self) -> set[str]:
        """Every dotted name, and each of its beginnings."""
        return {".".join(dotted(node)) for node in walk(self.tree) if type(node) is ast.Attribute}

    def variables(self, node: ast.AST) -> list[str]:
        """The variables that occur in a function."""
        if node not in self._variables:
            found = {inner.id for inner in walk(node) if isinstance(inner, ast.Name)}
            self._variables[node] = sorted(found)
        return self._variables[node]

    @property
    def top(self) -> Site:
        """The site of the module as a whole."""
        return site_at(self, _TOP)

    def span(self, node: ast.AST) -> Span:
        row, column, end_row, end_column, _ = _position(node)
        return Span(self._offset(row, column), self._offset(end_row, end_column))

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


def module_at(path: str) -> Module:
    """Stands for a module in stored data. `Workspace.loads` puts its own in place of it."""
    raise LookupError(path)


def site_at(module: Module, position: Position) -> Site:
    site = module._placed.get(position)
    if site is None:
        site = module._placed[position] = Site(module, position)
    return site


def _parents(root: ast.AST) -> dict[ast.AST, ast.AST]:
    found: dict[ast.AST, ast.AST] = {}
    nodes = [root]
    for node in nodes:  # `ast.walk` and `ast.iter_child_nodes` take four times as long
        for field in node.__dict__.values():
            for child in field if type(field) is list else (field,):
                if isinstance(child, ast.AST):
                    found[child] = node
                    nodes.append(child)
    return found


def _position(node: ast.AST) -> Position:
    at, kind = node.__dict__, type(node).__name__
    if "lineno" not in at:
        return _TOP if kind == "Module" else (0, 0, 0, id(node), kind)
    return at["lineno"], at["col_offset"], at["end_lineno"], at["end_col_offset"], kind


class _Sites(dict[ast.AST, "Site"]):
    def __init__(self, module: Module) -> None:
        self._module = module

    def __missing__(self, node: ast.AST) -> Site:
        site = self[node] = site_at(self._module, _position(node))
        site.node = node
        return site


class Site:
    """A place in a module. There is one for each node, and it can be stored without the tree."""

    def __init__(self, module: Module, position: Position) -> None:
        self.module = module
        self.position = position

    def __reduce__(self) -> tuple[object, ...]:
        return site_at, (self.module, self.position)

    @cached_property
    def node(self) -> ast.AST:
        return self.module.nodes[self.position]

    @property
    def key(self) -> tuple[Path, Position]:
        return self.module.path, self.position

    @property
    def span(self) -> Span:
        offset, at = self.module._offset, self.position
        return Span(offset(at[0], at[1]), offset(at[2], at[3]))

    @property
    def text(self) -> str:
        return self.module.text[slice(*self.span)]

    @property
    def parent(self) -> ast.AST:
        return self.module.parents_around(self)[self.node]

    def at(self, node: ast.AST) -> Site:
        return self.module.sites[node]

    def ancestors(self) -> Iterator[ast.AST]:
        parents = self.module.parents_around(self)
        node = parents.get(self.node)
        while node is not None:
            yield node
            node = parents.get(node)

    @property
    def statement(self) -> ast.stmt:
        return next(n for n in (self.node, *self.ancestors()) if isinstance(n, ast.stmt))

    @property
    def is_statement(self) -> bool:
        """Whether this expression stands alone, so that nothing takes its value."""
        return self.position[:4] in self.module.expression_statements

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
    def header(self) -> Site:
        """What to point at in place of a whole class or loop."""
        node = vars(self.node)
        return self.at(next(iter(node.get("bases", ())), None) or node.get("iter") or node["test"])

    @property
    def call(self) -> ast.Call | None:
        """The call of this expression, if it is being called."""
        parent = self.parent
        return parent if isinstance(parent, ast.Call) and parent.func is self.node else None

    def node_as(self, kind: type[_Node]) -> _Node:
        assert isinstance(self.node, kind), f"{self} is no {kind.__name__}"
        return self.node

    @property
    def arguments(self) -> list[Site]:
        """For a call, those that are given by position."""
        return list(map(self.at, self.node.args)) if isinstance(self.node, ast.Call) else []

    @property
    def keywords(self) -> list[ast.keyword]:
        return self.node.keywords if isinstance(self.node, ast.Call) else []

    @property
    def callee(self) -> Site | None:
        """For a call, what is called."""
        return self.at(self.node.func) if isinstance(self.node, ast.Call) else None

    @property
    def receiver(self) -> Site | None:
        """For a call such as `a.b.step()`, the `a.b`."""
        match self.node:
            case ast.Call(ast.Attribute(receiver)):
                return self.at(receiver)
        return None

    def __str__(self) -> str:
        where = self.module.document.locate(self.span.start)
        cell = "" if where.cell is None else f"cell {where.cell}:"
        return f"{self.module.path.name}:{cell}{where.row}"

    def __repr__(self) -> str:
        return f"Site{self.key}"
