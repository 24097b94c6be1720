"""The changes made so far, each with its reason."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from precision_lint.engine.outcome import AppliedFix
from precision_lint.runtime.diagnosis import placing
from precision_lint.runtime.programs import Program
from precision_lint.source.document import Document

_UNDER_POLICY = re.compile(r",? under `\w+` \(set at .*?:\d+\)")


class Patch(NamedTuple):
    program: Program
    reasons: tuple[AppliedFix, ...] = ()

    def grown(self, edited: Mapping[Path, Document], reasons: Iterable[AppliedFix]) -> Patch:
        return Patch(self.program.edited(edited), (*self.reasons, *reasons))

    def placed_reasons(self) -> list[AppliedFix]:
        """Each at its line in the patched file, in the order of the patch."""
        placed = []
        for reason in self.reasons:
            path = reason.document.path
            final = Document(path, self.program.read(path))
            row = partial(_row_in, final, reason.document)
            message = _renumbered(_UNDER_POLICY.sub("", reason.message), path.name, row)
            placed.append(reason._replace(message=message, document=final, row=row(reason.row)))
        return sorted(dict.fromkeys(placed), key=lambda each: (each.document.path, each.row))


def _renumbered(message: str, name: str, row: Callable[[int], int]) -> str:
    return re.sub(rf"(?<= {re.escape(name)}:)\d+", lambda old: str(row(int(old[0]))), message)


def _row_in(final: Document, earlier: Document, row: int) -> int:
    """A line that was itself changed is the likest of those that took its place."""
    old, new = earlier.text.split("\n"), final.text.split("\n")
    found = placing.successors(old, new, row)
    if found is None:
        return len(new)
    start = found.start - 1
    likest = difflib.get_close_matches(old[row - 1], new[start : found.stop - 1], 1, 0)
    return new.index(likest[0], start) + 1 if likest else found.start
