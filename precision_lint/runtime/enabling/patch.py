"""The changes made so far, each with its reason."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from precision_lint.engine.outcome import Mended
from precision_lint.runtime.programs import Program
from precision_lint.source.document import Document


class Patch(NamedTuple):
    program: Program
    reasons: tuple[Mended, ...] = ()

    def grown(self, edited: Mapping[Path, Document], reasons: Iterable[Mended]) -> Patch:
        return Patch(self.program.edited(edited), (*self.reasons, *reasons))

    def placed_reasons(self) -> list[Mended]:
        """Each at its line in the patched file, in the order of the patch."""
        placed = []
        for reason in self.reasons:
            path = reason.document.path
            final = Document(path, self.program.read(path))
            placed.append(reason._replace(document=final, row=_row_in(final, reason)))
        return sorted(dict.fromkeys(placed), key=lambda each: (each.document.path, each.row))


def _row_in(final: Document, reason: Mended) -> int:
    """A line that was itself changed is the likest of those that took its place."""
    old, new = reason.document.text.split("\n"), final.text.split("\n")
    for kind, first, last, start, end in difflib.SequenceMatcher(
        None, old, new, False
    ).get_opcodes():
        if first < reason.row <= last:
            if kind == "equal":
                return reason.row + start - first
            likest = difflib.get_close_matches(old[reason.row - 1], new[start:end], 1, 0)
            return new.index(likest[0], start) + 1 if likest else start + 1
    return len(new)
