"""Reads `noqa` and `precision-lint: ignore[...]` comments, and tracks which are used."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from precision_lint.config.selection import Catalogue, specificity
from precision_lint.source.document import Document
from precision_lint.source.lexer import CLOSERS, OPENERS, Token, tokens

_SELECTOR = r"[A-Z]+[0-9]*\b|[a-z][a-z0-9]*(?:-[a-z0-9]+)+"
DIRECTIVE = re.compile(
    rf"#\s*(?i:noqa)\b(?:\s*:(?P<noqa>(?:[\s,]*(?:{_SELECTOR}))*))?"
    r"|#\s*precision-lint\s*:\s*ignore(?![-\w])(?:\s*\[(?P<ignore>[^\]]*)\]?)?"
)


class _Entry(NamedTuple):
    """One selector of a comment, and the spans of the text that it covers."""

    selector: str
    start: int
    end: int
    covers: tuple[tuple[int, int], ...]
    shared: bool
    """Whether other linters read this comment too."""


class Suppressions:
    """The suppression comments of one file.

    On a statement's first or last line, a comment covers the whole statement. On a line between,
    it covers that line and the lines that opened the brackets around it. A `precision-lint`
    comment on a line of its own covers the next statement.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._used: set[_Entry] = set()

    @cached_property
    def _entries(self) -> list[_Entry]:
        text = self._document.text
        if not DIRECTIVE.search(text):
            return []
        return list(_python_entries(text) if self._document.is_python else _config_entries(text))

    def suppresses(self, code: str, name: str, start: int, end: int) -> bool:
        """Whether a comment silences this rule's finding at `text[start:end]`."""
        found = [
            entry
            for entry in self._entries
            if specificity(entry.selector, code, name) is not None
            and any(first <= start < last for first, last in entry.covers)
        ]
        self._used.update(found)
        return bool(found)

    def unused(
        self, catalogue: Catalogue, enabled: Callable[[str], bool]
    ) -> list[tuple[int, int, str]]:
        """The selectors that silenced nothing although their rule ran, or that name no rule."""
        result = []
        for entry in self._entries:
            if entry in self._used or (entry.shared and entry.selector == "ALL"):
                continue
            rules = catalogue.matching(entry.selector)
            if rules and all(code.startswith("PRC5") for code in rules):
                continue  # Only a run could show whether it is needed.
            if any(map(enabled, rules)):
                message = f"unused suppression: nothing here is reported as `{entry.selector}`"
                result.append((entry.start, entry.end, message))
            elif not rules and (not entry.shared or entry.selector.startswith("PRC")):
                result.append((entry.start, entry.end, catalogue.unknown(entry.selector)))
        return result


def _python_entries(text: str) -> Iterator[_Entry]:
    first: int | None = None
    opened: list[int] = []
    above: list[Token] = []
    within: list[tuple[Token, list[int]]] = []
    closed = (0, 0)
    for token in tokens(text):
        if token.kind == "comment":
            if first is None:
                above.append(token)
            elif DIRECTIVE.search(token.value):
                ends_here = [closed[0]] if closed[1] >= _line(text, token.start)[0] else []
                within.append((token, [token.start, *opened, *ends_here]))
        elif token.kind != "newline":
            first = token.start if first is None else first
            if token.value in OPENERS:
                opened.append(token.start)
            elif token.value in CLOSERS and opened:
                closed = (opened.pop(), token.start)
        elif first is not None:
            statement = ((_line(text, first)[0], token.end),)
            for comment in above:
                yield from (entry for entry in _read(comment, statement) if not entry.shared)
            for comment, offsets in within:
                outermost = comment.end == token.start or "\n" not in text[first : comment.start]
                lines = tuple(_line(text, offset) for offset in offsets)
                yield from _read(comment, statement if outermost else lines)
            first, above, within = None, [], []


def _config_entries(text: str) -> Iterator[_Entry]:
    for match in re.finditer(r"(?<!\S)#.*", text):
        yield from _read(Token("comment", match[0], *match.span()), (_line(text, match.start()),))


def _line(text: str, offset: int) -> tuple[int, int]:
    return text.rfind("\n", 0, offset) + 1, text.index("\n", offset) + 1


def _read(comment: Token, covers: tuple[tuple[int, int], ...]) -> Iterator[_Entry]:
    for directive in DIRECTIVE.finditer(comment.value):
        shared = not directive[0].lstrip("# \t").startswith("precision-lint")
        group = "noqa" if shared else "ignore"
        if directive[group] is None:
            start, end = directive.span()
            yield _Entry("ALL", comment.start + start, comment.start + end, covers, shared)
            continue
        origin = comment.start + directive.start(group)
        for word in re.finditer(r"[^\s,]+", directive[group]):
            yield _Entry(word[0], origin + word.start(), origin + word.end(), covers, shared)
