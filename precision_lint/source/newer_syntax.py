"""Respells syntax that the running Python lacks, keeping every other token where it is.

LibCST knows every grammar, and checks each construct before it is hidden. It sees one small
construct at a time and never the file, because its native parser dies on deep nesting.
"""

import ast
import keyword
import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from precision_lint.source.lexer import CLOSERS, OPENERS, Token, tokens

MAX_BRACKETS = 30
MAX_OPERATORS = 500

_FORMATTED = re.compile(r"[rR]?[fFtT]")
_OPERATOR = re.compile(
    r"[-+*/%@&|^~<>.(\[{]|['\"][\s\\]*\w*['\"]|\b(?:and|or|not|if|for|lambda|await)\b"
)


class _Mask(NamedTuple):
    """Blank `text[start:end]` but for its ends, provided that LibCST accepts `probe`."""

    start: int
    end: int
    probe: str
    head: str = ""
    tail: str = ""


def masked(text: str) -> str:
    """Return `text` in older syntax. Rows and UTF-8 columns stay the same."""
    pieces: list[str] = []
    position = 0
    for mask in sorted(_masks(text)):
        if mask.start >= position and _is_valid(mask.probe):
            lines = text[mask.start : mask.end].split("\n")
            blank = "\n".join(" " * len(line.encode()) for line in lines)
            middle = blank[len(mask.head) : len(blank) - len(mask.tail)]
            pieces += text[position : mask.start], mask.head, middle, mask.tail
            position = mask.end
    return "".join(pieces) + text[position:]


def _is_valid(probe: str) -> bool:
    depth = max(accumulate((char in OPENERS) - (char in CLOSERS) for char in probe))
    if depth > MAX_BRACKETS or len(_OPERATOR.findall(probe)) > MAX_OPERATORS:
        raise RecursionError

    import libcst

    try:
        libcst.parse_module(probe + "\n")
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, SyntaxError):
        return False
    return True


def _masks(text: str) -> Iterator[_Mask]:
    line: list[Token] = []
    for token in tokens(text):
        if token.kind == "newline" or token.value == ";":
            if line:
                yield from _statement(text, [*line, token])
                yield from _brackets(text, [*line, token])
                yield from _strings(text, [*line, token])
            line = []
        elif token.kind != "comment":
            line.append(token)


def _statement(text: str, line: list[Token]) -> Iterator[_Mask]:
    """`type X = ...`, `lazy import x`, `except* E:` and `except A, B:`."""
    first, second = line[:2]
    if (first.value == "type" and _is_name(second) and line[2].value in ("=", "[")) or (
        first.value == "lazy" and second.value in ("import", "from")
    ):
        yield _Mask(first.start, second.start, text[first.start : line[-1].start], "pass;")
    elif first.value == "except":
        outer = list(_outermost(line))
        colon = next((token for token in outer if token.value == ":"), first)
        probe = f"try: pass\n{text[first.start : colon.end]} pass"
        if second.value == "*":
            yield _Mask(second.start, second.end, probe)
        if not re.search(r"^except [^,]*,\s*[a-z_]+\s*:", probe, re.MULTILINE):  # Python 2
            for token in outer:
                if token.value == "," and token.start < colon.start:
                    yield _Mask(token.start, token.end, probe, "|")


def _brackets(text: str, line: list[Token]) -> Iterator[_Mask]:
    """Type parameters, and stars in subscripts, annotations and comprehensions."""
    opened: list[int] = []
    for index, token in enumerate(line):
        if token.value in OPENERS:
            opened.append(index)
        elif token.value in CLOSERS and opened:
            at = opened.pop()
            start, source = line[at].start, text[line[at].start : token.end]
            owner = line[at - 2].value if at >= 2 and _is_name(line[at - 1]) else ""
            if source[0] != "[" or owner not in ("def", "class", "type"):
                subscript = at > 0 and (_is_name(line[at - 1]) or line[at - 1].value in CLOSERS)
                yield from _stars(source, line[at:index], subscript)
            elif owner == "type":
                yield _Mask(start, token.end, f"type _{source} = _", "[_", "]")
            else:
                end = line[index + 1].end if line[index + 1].value == "(" else token.end
                probe = f"class _{source}: pass"
                yield _Mask(start, end, probe, "(", ")" if end == token.end else "")


def _stars(source: str, group: list[Token], trailer: bool) -> Iterator[_Mask]:
    if "*" not in source:
        return
    inner = [group[0], *_outermost(group[1:])]
    comprehension = any(token.value == "for" for token in inner)
    for before, star in pairwise(inner):
        if star.value not in ("*", "**"):
            continue
        if before.value == ":" and source[0] == "(":
            yield _Mask(star.start, star.end, f"def _{source}: pass")
        elif trailer and source[0] == "[" and before.value in ("[", ","):
            yield _Mask(star.start, star.end, f"_{source}")
        elif comprehension and before is group[0]:
            yield _Mask(star.start, star.end, source)


def _strings(text: str, line: list[Token]) -> Iterator[_Mask]:
    """A template string, or an f-string that reuses its quotes, becomes a call of unknown value."""
    run: list[Token] = []
    for token in line:
        if token.kind == "string":
            run.append(token)
            continue
        if any(_FORMATTED.match(string.value) for string in run):
            probe = f"({text[run[0].start : run[-1].end]})"
            try:
                ast.parse(probe)
            except SyntaxError:
                yield _Mask(run[0].start, run[-1].end, probe, "_(", ")")
        run = []


def _outermost(line: list[Token]) -> Iterator[Token]:
    depth = 0
    for token in line:
        depth -= token.value in CLOSERS
        if depth == 0:
            yield token
        depth += token.value in OPENERS


def _is_name(token: Token) -> bool:
    return token.kind == "word" and not keyword.iskeyword(token.value)
