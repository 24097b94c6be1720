"""The changes made so far, each with its reason."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from precision_lint.engine.outcome import AppliedFix
from precision_lint.frameworks.running import Explanation
from precision_lint.runtime.diagnosis import placing
from precision_lint.runtime.programs import Program
from precision_lint.source.document import Change, Document

_UNDER_POLICY = re.compile(r",? under `[\w ]+` \(set at .*?:\d+(; [^)]*)?\)")
_WRITINGS = {
    r"LossScaleOptimizer": "wrap the optimizer, so that it keeps a loss scale",
    r"scale_loss|get_scaled_loss": "scale the loss before it is differentiated",
    r"get_unscaled_gradients|unscale_": "unscale the gradients",
    r"finfo|\.min\b": "use the lowest number that the tensor's dtype holds",
    r"float32_copy": "export a float32 copy of the model",
    r"float32|\.float\(": "compute this in float32",
    r"\.(compute_)?dtype": "give this tensor the dtype of the one that it meets",
}
"""What the linter's fixes write, and what that does."""


class Edit(NamedTuple):
    """What the patch does at one of its new lines."""

    path: Path
    row: int
    words: str


class Patch(NamedTuple):
    program: Program
    reasons: tuple[AppliedFix, ...] = ()

    def grown(self, edited: Mapping[Path, Document], reasons: Iterable[AppliedFix]) -> Patch:
        return Patch(self.program.edited(edited), (*self.reasons, *reasons))

    def edits(self, changes: Sequence[Change]) -> list[Edit]:
        """A fix may have been found in one place and made in others, even in other files."""
        files = {change.after.path: (change.after, placing.new_rows(change)) for change in changes}
        edits = []
        for reason in self.reasons:
            path = reason.document.path
            row = partial(_row_in, Document(path, self.program.read(path)), reason.document)
            cause = _renumbered(_UNDER_POLICY.sub("", reason.message), path.name, row)
            why = f" ({reason.code}: {cause})" if reason.code else f", since {cause}" * bool(cause)
            for document, at, what, marker in _steps(reason):
                final, rows = files.get(document.path, (document, []))
                if nearest := _nearest(final, rows, _row_in(final, document, at), marker):
                    edits.append(
                        Edit(document.path, nearest, "; ".join((what + why, *reason.risks)))
                    )
        return sorted(dict.fromkeys(edits), key=lambda edit: edit[:2])


def _steps(reason: AppliedFix) -> list[tuple[Document, int, str, str]]:
    """Where a fix wrote, what that does, and a pattern that the new line matches."""
    known = [
        (document, row, _WRITINGS[pattern], pattern)
        for document, row, code in reason.written
        for pattern in [each for each in _WRITINGS if re.search(each, code)][:1]
        if row > 0
    ]
    firsts = {each.path: (each, row) for each, row, _ in reversed(reason.written) if row > 0}
    places = firsts.values() or [(reason.document, reason.row)]
    return known or [(*place, reason.summary, "") for place in places]


def _nearest(document: Document, rows: list[int], row: int, pattern: str) -> int | None:
    lines = document.text.split("\n")
    fitting = [each for each in rows if re.search(pattern, lines[each - 1])]
    return min(fitting or rows, key=lambda each: (abs(each - row), -each), default=None)


def explained(explanation: Explanation, after: Document) -> AppliedFix:
    """The reason for an edit, at its line in the edited file."""
    site, marker, words = explanation
    before = site.module.document
    near = _row_in(after, before, max(site.position[0], 1))
    row = _nearest(after, placing.new_rows(Change(before, after)), near, re.escape(marker))
    return AppliedFix("", "", words, (), after, row or near)


def _renumbered(message: str, name: str, row: Callable[[int], int]) -> str:
    return re.sub(rf"(?<= {re.escape(name)}:)\d+", lambda old: str(row(int(old[0]))), message)


def _row_in(final: Document, earlier: Document, row: int) -> int:
    """A line that was itself changed is the likest of those that took its place."""
    old, new = ([line.strip() for line in each.text.split("\n")] for each in (earlier, final))
    found = placing.successors(old, new, row)
    if found is None:
        return len(new)
    start = found.start - 1
    likest = difflib.get_close_matches(old[row - 1], new[start : found.stop - 1], 1, 0)
    return new.index(likest[0], start) + 1 if likest else found.start
