"""Finds the Python in a notebook cell, among IPython's magics and shell escapes."""

import re
from typing import NamedTuple

from precision_lint.source import parsing
from precision_lint.source.errors import SourceError
from precision_lint.source.lexer import tokens

_CELL_MAGIC = re.compile(r"\s*%%(\w+)[^\n]*\n")
_RUNS_PYTHON = frozenset({"capture", "debug", "prun", "px", "time", "timeit", "wandb"})
_REST = r"(?:[^\n]*\\\n)*[^\n]*"
_TARGETS = r"""(?:[\w.,\[\]()* \t]|'[^'\n]*'|"[^"\n]*")+=[ \t]*"""
_AUTOMAGICS = (
    "cat|cd|conda|cp|env|ll|load_ext|ls|matplotlib|mkdir|mv|pip|pwd|rm|rmdir|run|set_env|time"
    "|timeit|who|whos"
)
_ESCAPE = re.compile(rf"[ \t]*(?P<targets>{_TARGETS}(?=!|%\w))?(?P<magic>[!%?]{_REST})")
_HELP_OR_AUTOMAGIC = re.compile(
    r"[ \t]*(?P<targets>)(?P<magic>[\w.*\[\]]+\?\??[ \t]*(?=\n)"
    rf"|(?:{_AUTOMAGICS})[ \t]+(?![ \t=(\[,:]|[-+*/%|&@]+=){_REST})"
)
_TIMER = re.compile(r"%(?:time|timeit|prun)(?:[ \t]+-[nrp][ \t]*\d+|[ \t]+-[oqtc]+)*[ \t]+")


class Code(NamedTuple):
    """`source[skipped:]` with the `hidden` spans, which count from `skipped`, made harmless."""

    text: str
    skipped: int
    hidden: tuple[tuple[int, int], ...]


def python_of(source: str) -> Code | None:
    """Return the Python of a cell, or None if a cell magic hands it to something else."""
    skipped = 0
    while header := _CELL_MAGIC.match(source, skipped):
        if header[1] not in _RUNS_PYTHON:
            return None
        skipped = header.end()
    text = source[skipped:]

    hidden = []
    position = 0
    while position < len(text):
        match = _ESCAPE.match(text, position) or _HELP_OR_AUTOMAGIC.match(text, position)
        if match and not _is_python(match["magic"]):
            start, mask = match.start("magic"), _mask(match["magic"], bool(match["targets"]))
            text = text[:start] + mask + text[start + len(mask) :]
            hidden.append((start, start + len(mask)))
            position = match.end() + 1
        else:
            ends = (token.end for token in tokens(text, position) if token.kind == "newline")
            position = next(ends, len(text))
    return Code(text, skipped, tuple(hidden))


def _mask(magic: str, assigned: bool) -> str:
    """Python that replaces the start of a magic, or all of it, character for character."""
    timer = _TIMER.match(magic)
    if timer and _is_python(statement := magic[timer.end() :]):
        if assigned:
            return " " * timer.end()
        if _is_python(f"0;{statement}"):
            return "0;".ljust(timer.end())
    return "_" + re.sub(r"[^\n]", " ", magic[1:])


def _is_python(line: str) -> bool:
    if line.startswith(("!", "%", "?")):
        return False
    try:
        return bool(parsing.parse(line + "\n").body)
    except SourceError:
        return False
