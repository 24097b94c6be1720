"""Edits text whose lines may end in LF, CRLF or CR, as though all ended in LF."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from precision_lint.source.errors import SourceError

_LINE_END = re.compile(r"\r\n|\r|\n")


class Edit(NamedTuple):
    """Replace `text[start:end]`. Offsets count characters, and lines end in a line feed."""

    start: int
    end: int
    content: str


def normalised(raw: str) -> str:
    """Return `raw` with a line feed at the end of every line, the last included."""
    text = raw.replace("\r\n", "\n").replace("\r", "\n") if "\r" in raw else raw
    return text + "\n" if text and text[-1] != "\n" else text


def line_starts(text: str) -> list[int]:
    """The offset at which each line starts, and the end of the text after its last line feed."""
    return [0, *(match.end() for match in re.finditer("\n", text))]


def ordered(edits: Sequence[Edit], length: int) -> list[Edit]:
    """Sort edits, keeping the order of insertions at one offset, and refuse any that overlap."""
    result = sorted(edits, key=lambda edit: (edit.start, edit.end))
    position = 0
    for edit in result:
        if not position <= edit.start <= edit.end <= length:
            raise SourceError("the fix's edits overlap or lie outside the file")
        position = edit.end
    return result


def narrowed(edit: Edit, text: str) -> Edit:
    """Drop the characters at either end of an edit that it leaves as they are."""
    old, new = text[edit.start : edit.end], edit.content
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    return Edit(edit.start + head, edit.end - tail, new[head : len(new) - tail])


def _shared(old: str, new: str) -> int:
    """The length of the start that two strings have in common."""
    length = min(len(old), len(new))
    return next((index for index in range(length) if old[index] != new[index]), length)


def spliced(raw: str, edits: Sequence[Edit]) -> str:
    """Apply edits of `normalised(raw)` to `raw`. A new line ends like the line that it is at."""
    text = normalised(raw)
    ends = _LINE_END.findall(raw)
    unterminated = bool(raw) and raw[-1] not in "\r\n"
    ends.append(ends[-1] if ends else "\n")
    if unterminated:
        raw += ends[-1]
    feeds = [start - 1 for start in line_starts(text)[1:]]
    wide = [feed for feed, end in zip(feeds, ends, strict=False) if end == "\r\n"]

    pieces = []
    position = 0
    for edit in ordered(edits, len(text)):
        start, end, content = narrowed(edit, text)
        pieces.append(raw[position : start + bisect_left(wide, start)])
        position = end + bisect_left(wide, end)
        first, last = bisect_left(feeds, start), bisect_left(feeds, end)
        *lines, rest = content.split("\n")
        for row, line in enumerate(lines, first):
            pieces += line, ends[min(row, last, len(ends) - 1)]
        pieces.append(rest)
    result = "".join(pieces) + raw[position:]
    return result.removesuffix("\n").removesuffix("\r") if unterminated else result
