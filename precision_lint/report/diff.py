"""What `--fix` would change, as a unified diff."""

import os
import re
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from pathlib import Path

from precision_lint.report.base import BOLD, CYAN, GREEN, RED, Report, printable
from precision_lint.source.document import Change

_STYLES = (("--- ", BOLD), ("+++ ", BOLD), ("@@", CYAN), ("-", RED), ("+", GREEN))


def patch(report: Report, changes: Sequence[Change]) -> bytes:
    """The diff in each file's own bytes, so that `git apply` and `patch -p1` take it."""
    lines = (line for change in changes for line in _lines(report, change, exact=True))
    return "".join(lines).encode("utf-8", "surrogateescape")


def render(report: Report, changes: Sequence[Change]) -> str:
    """The diff for a person to read."""
    result = []
    for change in changes:
        for line in _lines(report, change, exact=False):
            text = "\t".join(map(printable, line.rstrip("\n").split("\t")))
            style = next((style for start, style in _STYLES if line.startswith(start)), None)
            result.append((report.paint(text, style) if style else text) + "\n")
    return "".join(result)


def _lines(report: Report, change: Change, exact: bool) -> Iterator[str]:
    before, after = (document.sources() for document in change)
    if exact and None in before:
        before[None], after[None] = (d.data.decode("utf-8", "surrogateescape") for d in change)
    name = Path(report.name(change.before.path)).as_posix().lstrip("/")
    for cell, source in before.items():
        label = name if cell is None else f"{name}:cell {cell}"
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (source, after.get(cell, "")))
        for line in unified_diff(old, new, _quoted(f"a/{label}"), _quoted(f"b/{label}")):
            yield line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"


def _quoted(name: str) -> str:
    """Spell a name as Git does: in C style if need be, and ended by a tab if it holds a space."""
    if printable(name) == name and '"' not in name and "\\" not in name:
        return name + "\t" * (" " in name)
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(name)
    )
    return f'"{"".join(escaped)}"'
