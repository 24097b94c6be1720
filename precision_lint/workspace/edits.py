"""Says what an edit inside functions changed, and where the other lines of the file went."""

from collections.abc import Sequence
from typing import NamedTuple

from precision_lint.workspace.outline import Outline

Rows = tuple[int, int]
"""The first and the last of some lines."""


class Edit(NamedTuple):
    changed: Sequence[tuple[Rows, int]]
    """Each function body that changed, where it was, and how many lines it gained."""

    def touches(self, rows: Rows) -> bool:
        return any(rows[0] <= last and first <= rows[1] for (first, last), _ in self.changed)

    def shift(self, row: int) -> int:
        """How far down a line that it does not touch has moved."""
        return sum(gained for (_, last), gained in self.changed if last < row)


def between(old: Outline, new: Outline) -> Edit | None:
    """None if more changed than the bodies of functions, or if the file has other words now."""
    if (old.top_level, old.words, len(old.bodies)) != (new.top_level, new.words, len(new.bodies)):
        return None
    return Edit(
        [
            ((was.first, was.last), (now.last - now.first) - (was.last - was.first))
            for was, now in zip(old.bodies, new.bodies, strict=True)
            if was.digest != now.digest
        ]
    )
