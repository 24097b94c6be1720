"""Follows a line through an edit of its file."""

from __future__ import annotations

import difflib
from collections.abc import Sequence


def successors(old: Sequence[str], new: Sequence[str], row: int) -> range | None:
    """The rows that a line is now: its own, or those that took its place. None past the end."""
    matcher = difflib.SequenceMatcher(None, old, new, False)
    for kind, first, last, start, end in matcher.get_opcodes():
        if first < row <= last:
            moved = row + start - first
            return range(moved, moved + 1) if kind == "equal" else range(start + 1, end + 1)
    return None
