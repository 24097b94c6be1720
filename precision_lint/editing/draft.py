"""A fix in the making. It may edit several files, and applies whole or not at all."""

import ast
from collections.abc import Hashable

from precision_lint.editing import style
from precision_lint.editing.rewrites import Piece, Rewrite
from precision_lint.frameworks.findings import NoFix
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace.modules import Module, Site, Span

IMPORTS_FIRST, HELPERS_NEXT, SPACING_NEXT = -3, -2, -1


class Draft:
    def __init__(self, facts: Facts, kept: frozenset[Site]) -> None:
        self.facts = facts
        self.kept = kept
        """The legacy imports and aliases that stay, because some use of them cannot be fixed."""
        self.rewrites: dict[Module, list[Rewrite]] = {}
        self.summary = ""
        self.risks: list[str] = []
        self.ties: set[Hashable] = set()
        """Fixes that share a tie are applied together."""

    def unsafe(self, reason: str) -> None:
        if reason not in self.risks:
            self.risks.append(reason)

    def add(self, module: Module, span: Span, *pieces: Piece, rank: int = 0) -> None:
        self.rewrites.setdefault(module, []).append(Rewrite(span, pieces, rank))

    def insert(self, module: Module, offset: int, text: str, rank: int = 0) -> None:
        self.add(module, Span(offset, offset), text, rank=rank)

    def replace(self, site: Site, *pieces: Piece, span: Span | None = None) -> None:
        """Replace a node, or a stretch near it. Comments that would go move above the statement."""
        span = span or site.span
        copied = [piece for piece in pieces if isinstance(piece, Span)]
        written = "".join(piece for piece in pieces if isinstance(piece, str))
        for offset, comment in style.comments_in(site.module, span):
            if comment not in written and not any(c.start <= offset < c.end for c in copied):
                start = site.module.span(site.statement).start
                line = f"{style.indent_at(site.module.text, start)}{comment}\n"
                self.insert(site.module, site.module.lines(Span(start, start)).start, line)
        self.add(site.module, span, *pieces)

    def wrap(self, site: Site, before: str, after: str) -> None:
        self.add(site.module, site.span, before, site.span, after)

    def rename_attribute(self, site: Site, name: str) -> None:
        assert isinstance(site.node, ast.Attribute)
        end = site.span.end
        self.add(site.module, Span(end - len(site.node.attr), end), name)

    def before(self, site: Site, *lines: str) -> None:
        """Add simple statements before the one that holds the site."""
        statement = self._unconditional(site)
        start = site.module.span(statement).start
        line_start = site.module.lines(Span(start, start)).start
        indent = site.module.text[line_start:start]
        if indent.strip():
            self.insert(site.module, start, "".join(f"{line}; " for line in lines))
        else:
            self.insert(site.module, line_start, "".join(f"{indent}{line}\n" for line in lines))

    def after(self, site: Site, *lines: str) -> None:
        """Add simple statements after the one that holds the site."""
        statement = self._unconditional(site)
        module, span = site.module, site.module.span(statement)
        if style.owns_its_lines(module, statement):
            indent = style.indent_at(module.text, span.start)
            end = module.lines(span).end - 1
            self.insert(module, end, "".join(f"\n{indent}{line}" for line in lines), rank=-9)
        else:
            self.insert(module, span.end, "".join(f"; {line}" for line in lines))

    def delete(self, site: Site) -> None:
        """Remove a statement, and keep its comments."""
        module, statement = site.module, site.statement
        span = module.span(statement)
        parent = module.parents[statement]
        alone = len(site.block) == 1 and not isinstance(parent, ast.Module)
        if alone or not style.owns_its_lines(module, statement):
            self.replace(site, "pass", span=span)
            return
        lines, indent = module.lines(span), style.indent_at(module.text, span.start)
        comments = style.comments_in(module, lines)
        self.add(module, lines, "".join(f"{indent}{comment}\n" for _, comment in comments))

    def _unconditional(self, site: Site) -> ast.stmt:
        statement = site.statement
        lazy = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.comprehension, ast.ListComp, ast.DictComp)
        inside = [node for node in site.ancestors() if isinstance(node, ast.expr)]
        if hasattr(statement, "body") or any(
            isinstance(node, (*lazy, ast.SetComp, ast.GeneratorExp)) for node in inside
        ):
            raise NoFix("move this call into a statement of its own, and run again")
        return statement

    def fresh_name(self, site: Site, wanted: str) -> str:
        """A variable name that the function around the site, or its module, does not use."""
        scope = site.scope
        taken = {
            getattr(node, "id", None) or getattr(node, "arg", None) or getattr(node, "name", None)
            for node in ast.walk(scope)
            if not isinstance(node, ast.keyword)
        } | {node.asname for node in ast.walk(scope) if isinstance(node, ast.alias)}
        names = (wanted if n == 1 else f"{wanted}_{n}" for n in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)
