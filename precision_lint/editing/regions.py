"""The few lines that LibCST parses to change one statement, and the edits that come of them."""

import ast
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import libcst as cst

from precision_lint.editing import style
from precision_lint.source.lines import Edit, narrowed
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site, Span


class Region(NamedTuple):
    """Whole lines that hold whole statements of one block."""

    span: Span
    module: Module

    @property
    def text(self) -> str:
        return self.module.text[slice(*self.span)]

    @property
    def _frame(self) -> tuple[str, str]:
        """What makes a module of it. LibCST indents a new block as it finds the first one indented,
        and the last statement gives orphaned comments a place.
        """
        indent = self.text[: len(self.text) - len(self.text.lstrip(" \t"))]
        head = f"if 1:\n{style.indent_unit(self.module.text)}pass\nif 1:\n"
        return head if indent else "", f"{indent}pass\n"

    def parse(self) -> cst.Module:
        head, foot = self._frame
        config = cst.PartialParserConfig(default_indent=style.indent_unit(self.module.text))
        return cst.parse_module(head + self.text + foot, config)

    def place(self, offset: int) -> tuple[int, int]:
        """The line and column that an offset into the module has in what is parsed."""
        before = self._frame[0] + self.module.text[self.span.start : offset]
        return before.count("\n") + 1, len(before) - before.rfind("\n") - 1

    def edits(self, tree: cst.Module) -> Iterator[Edit]:
        """The least that turns the region into this tree."""
        head, foot = self._frame
        new = tree.code.removeprefix(head).removesuffix(foot)
        if not new:
            yield Edit(*self.span, "")
            return
        # Without the last line feed, what is added at the end stays in its notebook cell.
        before, after = (_lines(text[:-1]) for text in (self.text, new))
        for kind, first, last, start, end in SequenceMatcher(None, before, after).get_opcodes():
            if kind != "equal":
                span = (self.span.start + sum(map(len, before[:row])) for row in (first, last))
                yield narrowed(
                    Edit(next(span), next(span), "".join(after[start:end])), self.module.text
                )


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [*(f"{line}\n" for line in whole), last]


def around(site: Site, last: ast.stmt | None = None) -> Region:
    """It takes in whatever shares a line with the statement, and all arms of an `elif`."""
    module, statement = site.module, site.at(site.statement)
    first = statement.statement
    last = last or first
    if not style.owns_its_lines(module, first):
        for other in reversed(statement.block):
            first = other if _ends_where_begins(module, other, first) else first
        for other in statement.block:
            last = other if _ends_where_begins(module, last, other) else last
    start = module.span(first).start
    leading = module.text[module.lines(Span(start, start)).start : start]
    if leading.strip() or is_elif(statement):
        return around(site.at(next(n for n in statement.ancestors() if isinstance(n, ast.stmt))))
    for decorator in syntax.decorators(first)[:1]:
        start = module.text.rindex("@", 0, module.span(decorator).start)
    return Region(module.lines(Span(start, module.span(last).end)), module)


def _ends_where_begins(module: Module, first: ast.stmt, second: ast.stmt) -> bool:
    return first.end_lineno == second.lineno and module.span(first) < module.span(second)


def is_elif(statement: Site) -> bool:
    return isinstance(statement.node, ast.If) and statement.text.startswith("elif")
