"""Splits Python source into tokens, whatever its version, and never fails on bad code.

The standard `tokenize` knows only the running Python's strings, and stops at the first error.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

OPENERS = frozenset("([{")
CLOSERS = frozenset(")]}")

_TOKEN = re.compile(
    r"(?P<comment>#[^\n]*)"
    r"|(?P<string>(?P<prefix>(?i:[bft]r?|r[bft]?|u)?)(?P<quote>'''|\"\"\"|'|\"))"
    r"|(?P<word>\w+)|(?P<newline>\n)|\\\n|(?P<operator>\*\*|\S)"
)


class Token(NamedTuple):
    """A comment, string, word, operator, or the newline that ends a logical line."""

    kind: str
    value: str
    start: int
    end: int


def tokens(text: str, position: int = 0) -> Iterator[Token]:
    """Yield the tokens from `position` on. A formatted string is one token."""
    depth = 0
    while match := _TOKEN.search(text, position):
        kind, position = match.lastgroup, match.end()
        if kind == "string":
            formatted = bool(match["prefix"].strip("bBrRuU"))
            position = _string_end(text, position, match["quote"], formatted)
        value = text[match.start() : position]
        if value in OPENERS:
            depth += 1
        elif value in CLOSERS:
            depth = max(depth - 1, 0)
        if kind and not (kind == "newline" and depth):
            yield Token(kind, value, match.start(), position)


@cache
def _stops(quote: str, formatted: bool) -> re.Pattern[str]:
    stops = [r"\\[^{}]", quote]
    if len(quote) == 1:
        stops.append("(?=\n)")
    if formatted:
        stops.append(r"\{\{?")
    return re.compile("|".join(stops))


def _string_end(text: str, position: int, quote: str, formatted: bool) -> int:
    while match := _stops(quote, formatted).search(text, position):
        position = match.end()
        if match[0] in (quote, ""):
            return position
        if match[0] == "{":
            position = _field_end(text, position)
    return len(text)


def _field_end(text: str, position: int) -> int:
    """Skip a replacement field, whose expression may hold any quote and whose format may not."""
    depth = 0
    for token in tokens(text, position):
        if depth == 0 and token.value == "}":
            return token.end
        if depth == 0 and token.value == ":":
            position = token.end
            while match := re.compile("[{}]").search(text, position):
                if match[0] == "}":
                    return match.end()
                position = _field_end(text, match.end())
            break
        depth += (token.value in OPENERS) - (token.value in CLOSERS)
    return len(text)
