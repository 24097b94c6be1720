"""Writes a program again as another person might, without changing what it means."""

from __future__ import annotations

import codecs
import re
from random import Random
from typing import NamedTuple

from precision_lint.source.lexer import CLOSERS, OPENERS, Token, tokens


class Style(NamedTuple):
    """The choices that hold for a whole project."""

    alias: str
    indent: str
    line_ends: tuple[str, ...]
    layout: bool
    comments: bool
    bom: bool
    final_newline: bool


def code_tokens(text: str) -> list[Token]:
    """The tokens that respelling keeps, one for one."""
    return [token for token in tokens(text) if token.kind not in ("comment", "newline")]


def respell(text: str, style: Style, random: Random) -> bytes:
    """Return the bytes of the respelt file."""
    pieces: list[str] = []
    position = depth = 0
    previous = ""
    renamed = "import tensorflow as tf\n" in text and not re.search(r"[{\"']tf\b", text)
    for number, token in enumerate(tokens(text)):
        gap, value = text[position : token.start], token.value
        if previous in ("", "\n"):
            gap = gap.replace("    ", style.indent)
        if style.layout and token.kind not in ("comment", "newline") and "\n" not in gap:
            if depth and previous in (",", *OPENERS) and random.random() < 0.3:
                note = f"  # remark {number}" if style.comments and random.random() < 0.3 else ""
                gap = note + "\n" + style.indent * 3
            elif value == "(" and previous.isidentifier() and random.random() < 0.1:
                gap += " "
        uncommented = value == "\n" and not previous.startswith("#")
        if style.comments and uncommented and random.random() < 0.3:
            gap = "  " * (previous not in ("", "\n")) + f"# remark {number}: é Policy(x)"
        if value == "tf" and previous != "." and renamed:
            value = style.alias
        depth += (value in OPENERS) - (value in CLOSERS)
        pieces += gap, value
        position, previous = token.end, token.value
    result = "".join(pieces) + text[position:]
    if not style.final_newline:
        result = result.rstrip("\n")
    result = re.sub("\n", lambda _: random.choice(style.line_ends), result)
    return codecs.BOM_UTF8 * style.bom + result.encode()
