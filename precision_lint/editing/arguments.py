"""Edits the arguments of a call. LibCST reads the call's text for its commas and parentheses."""

import ast
from functools import lru_cache
from typing import NamedTuple

from precision_lint.editing import style
from precision_lint.editing.draft import Draft
from precision_lint.editing.rewrites import Piece
from precision_lint.frameworks.findings import NoFix
from precision_lint.workspace.modules import Site, Span

MAX_CALL_LENGTH = 20_000


class Argument(NamedTuple):
    """`span` takes in the keyword and any parentheses around the value."""

    value: Site
    keyword: str | None
    starred: bool
    span: Span
    comma: int | None


@lru_cache(maxsize=256)
def measure(source: str) -> tuple[int, list[tuple[int, int, int | None]]]:
    """The offset of the opening parenthesis, and each argument's start, end and comma."""
    import libcst

    call = libcst.parse_module(f"({source})\n").body[0]
    assert isinstance(call, libcst.SimpleStatementLine) and isinstance(call.body[0], libcst.Expr)
    node = libcst.ensure_type(call.body[0].value, libcst.Call)
    render = libcst.Module([]).code_for_node
    opening = len(render(node.func)) + len(render(node.whitespace_after_func))
    position = opening + 1 + len(render(node.whitespace_before_args))
    found = []
    for argument in node.args:
        bare = argument.with_changes(
            comma=libcst.MaybeSentinel.DEFAULT, whitespace_after_arg=libcst.SimpleWhitespace("")
        )
        end, comma = position + len(render(bare)), None
        if isinstance(argument.comma, libcst.Comma):
            comma = end + len(render(argument.comma.whitespace_before))
        found.append((position, end, comma))
        position += len(render(argument))
    return opening, found


class Arguments:
    """The arguments of one call, and the edits to them."""

    def __init__(self, draft: Draft, site: Site) -> None:
        node = site.node
        if not isinstance(node, ast.Call):
            raise NoFix("it is called indirectly; make the change where its arguments are written")
        if len(site.text) > MAX_CALL_LENGTH:
            raise NoFix("the call is too long to rewrite; make the change by hand")
        self.draft, self.site, self.node = draft, site, node
        base = site.span.start
        opening, measured = measure(site.text)
        self.opening = base + opening
        written: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
        written.sort(key=lambda part: (part.lineno, part.col_offset))
        self.all = [
            Argument(
                site.at(part.value if isinstance(part, ast.keyword | ast.Starred) else part),
                part.arg if isinstance(part, ast.keyword) else None,
                part.arg is None
                if isinstance(part, ast.keyword)
                else isinstance(part, ast.Starred),
                Span(base + start, base + end),
                None if comma is None else base + comma,
            )
            for part, (start, end, comma) in zip(written, measured, strict=True)
        ]

    @property
    def unpacks(self) -> bool:
        return any(argument.starred for argument in self.all)

    def find(self, position: int | None, *names: str) -> Argument | None:
        leading = self.all[: position + 1] if position is not None else []
        if position == len(leading) - 1 and not any(a.keyword or a.starred for a in leading):
            return leading[-1]
        return next((argument for argument in self.all if argument.keyword in names), None)

    def require(self, position: int | None, *names: str) -> Argument:
        found = self.find(position, *names)
        if found is None:
            raise NoFix(f"`{names[0]}` is not written in this call; change it where it comes from")
        return found

    def rename(self, argument: Argument, keyword: str) -> None:
        start = argument.span.start
        if argument.keyword is None:
            self.draft.add(self.site.module, argument.span, f"{keyword}=", argument.span)
        else:
            self.draft.add(self.site.module, Span(start, start + len(argument.keyword)), keyword)

    def replace(self, argument: Argument, *replacements: list[Piece]) -> None:
        """Put any number of arguments in the place of one."""
        if not replacements:
            self.remove(argument)
            return
        pieces = list(replacements[0])
        for more in replacements[1:]:
            pieces += [self._separator(argument), *more]
        self.draft.replace(argument.value, *pieces, span=argument.span)

    def remove(self, argument: Argument, *, keep_comment: bool = True) -> None:
        module, index = self.site.module, self.all.index(argument)
        end = argument.span.end if argument.comma is None else argument.comma + 1
        lines = module.lines(Span(argument.span.start, end))
        rest = module.text[end : lines.end].strip()
        if self._starts_line(argument) and rest[:1] in ("", "#"):
            span = lines
        elif index:
            span = Span(self.all[index - 1].span.end, argument.span.end)
        else:
            span = Span(argument.span.start, self.all[1].span.start if self.all[1:] else end)
        if keep_comment or span != lines:
            self.draft.replace(argument.value, span=span)
        else:
            self.draft.replace(argument.value, span=Span(lines.start, end))
            self.draft.add(module, Span(end, lines.end))

    def comment_after(self, argument: Argument) -> str:
        """The comment on an argument that has a line to itself, with the space before it."""
        end = argument.span.end if argument.comma is None else argument.comma + 1
        rest = self.site.module.text[end : self.site.module.lines(Span(end, end)).end].rstrip()
        return rest if self._starts_line(argument) and rest.lstrip().startswith("#") else ""

    def append(self, text: str) -> None:
        """Add a keyword argument at the end, though before any `**`."""
        module = self.site.module
        if not self.all:
            end = self.site.span.end - 1
            earlier = [r for r in self.draft.rewrites.get(module, ()) if r.span == (end, end)]
            if not any(text in str(rewrite.pieces[0]) for rewrite in earlier):
                self.draft.insert(module, end, f", {text}" if earlier else text, len(earlier))
            return
        last = self.all[-1]
        if last.starred and module.text.startswith("**", last.span.start):
            self.draft.insert(module, last.span.start, text + self._separator(last))
            return
        if isinstance(last.value.node, ast.GeneratorExp):
            raise NoFix("put parentheses around the generator, and run again")
        end = last.span.end if last.comma is None else last.comma + 1
        line_end = module.lines(Span(end, end)).end - 1
        if self._starts_line(last) and module.text[end:line_end].strip()[:1] in ("", "#"):
            if last.comma is None:
                self.draft.insert(module, end, ",", rank=-1)
            indent = style.indent_at(module.text, last.span.start)
            self.draft.insert(module, line_end, f"\n{indent}{text},")
        else:
            self.draft.insert(module, last.span.end, self._separator(last) + text)

    def realign(self, shift: int) -> None:
        """Move the lines that were aligned with the opening parenthesis, which has moved."""
        text = self.site.module.text
        column = self.opening - text.rfind("\n", 0, self.opening)
        for argument in self.all[1:]:
            start = argument.span.start
            if self._starts_line(argument) and style.indent_at(text, start) == " " * column:
                self.draft.add(
                    self.site.module, Span(start - column, start), " " * (column + shift)
                )

    def _starts_line(self, argument: Argument) -> bool:
        text, start = self.site.module.text, argument.span.start
        return not text[text.rfind("\n", 0, start) + 1 : start].strip()

    def _separator(self, argument: Argument) -> str:
        if self._starts_line(argument) and (len(self.all) > 1 or argument.comma is not None):
            return ",\n" + style.indent_at(self.site.module.text, argument.span.start)
        return ", "
