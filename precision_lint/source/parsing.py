"""Parses Python of any version 3 grammar into an `ast` tree, or says why it cannot."""

import ast
import re
import sys
import warnings

from precision_lint.source.diagnostics import Location
from precision_lint.source.errors import SourceError

MAX_CHARACTERS = 8 * 2**20
MAX_CHAIN = 20_000

TOO_DEEP = "the code is nested too deeply to analyse; split the longest expression or elif chain"
_PYTHON_2 = (
    r"\b(?:print|exec)[ \t]+[\w'\"]|^\s*except\b[^(]*(?:\(.*\))?\s*,\s*\w+\s*:"
    r"|^\s*raise\s+[\w.]+\s*,|<>|^[^#'\"`]*[=(]\s*`[^`]+`|\bur['\"]|\b\d+L\b|(?<![\w.])0[0-7]+\b"
)


def parse(text: str) -> ast.Module:
    """Return the tree of `text`, or raise `SourceError`."""
    if len(text) > MAX_CHARACTERS:
        raise SourceError(
            f"the code is too large to analyse (over {MAX_CHARACTERS >> 20} MiB); exclude the file"
        )
    if (null := text.find("\0")) >= 0:
        raise SourceError(
            "the file holds a null byte, so it is binary or UTF-16; save it as UTF-8",
            Location(text.count("\n", 0, null) + 1, null - text.rfind("\n", 0, null)),
        )
    try:
        if sys.version_info < (3, 11) and len(text) > 4 * MAX_CHAIN:
            _refuse_long_chains(text)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _parse_any_version(text)
    except (RecursionError, MemoryError):
        raise SourceError(TOO_DEEP) from None


def _parse_any_version(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError as error:
        if error.msg.startswith("too many"):
            raise _explained(error, text) from None

    from precision_lint.source.newer_syntax import masked

    try:
        return ast.parse(masked(text))
    except SyntaxError as error:
        raise _explained(error, text) from None


def _explained(error: SyntaxError, text: str) -> SourceError:
    lines = text.removesuffix("\n").split("\n")
    row = min(max(error.lineno or 1, 1), len(lines))
    line = lines[row - 1]
    message = error.msg
    if message.startswith("too many"):
        message = f"the code is nested too deeply for Python: {message}"
    elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        message = "the file holds an unresolved merge conflict"
    elif re.search(_PYTHON_2, line):
        message = f"this looks like Python 2, and only Python 3 is supported: {message}"
    return SourceError(message, Location(row, min(max(error.offset or 1, 1), len(line) + 1)))


def _refuse_long_chains(text: str) -> None:
    """Python 3.10 builds the tree of `a.b.c...` with no depth check, and overflows its stack."""
    from precision_lint.source.lexer import CLOSERS, OPENERS, tokens

    chains = [0]
    for token in tokens(text):
        if token.kind == "newline" or token.value == ",":
            chains[-1] = 0
        elif token.value in CLOSERS and len(chains) > 1:
            chains.pop()
        elif token.kind == "operator":
            chains[-1] += 1
            if chains[-1] > MAX_CHAIN:
                raise SourceError(TOO_DEEP)
            if token.value in OPENERS:
                chains.append(0)
