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

_UNDER_POLICY = re.compile(r",? under `[\w ]+` \(set at .*?:\d+\)")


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
        """A fix may have been found in one place and made in another, even in another file."""
        new = {change.after.path: _new_rows(change) for change in changes}
        edits = []
        for reason in self.reasons if any(new.values()) else ():
            path = reason.document.path
            row = partial(_row_in, Document(path, self.program.read(path)), reason.document)
            cause = _renumbered(_UNDER_POLICY.sub("", reason.message), path.name, row)
            why = f" ({reason.code}: {cause})" if reason.code else f", since {cause}" * bool(cause)
            at = row(reason.row)
            path = path if new.get(path) else next(each for each in new if new[each])
            nearest = min(new[path], key=lambda each: abs(each - at))
            edits.append(Edit(path, nearest, "; ".join((reason.summary + why, *reason.risks))))
        return sorted(dict.fromkeys(edits), key=lambda edit: edit[:2])


def explained(explanation: Explanation, after: Document) -> AppliedFix:
    """The reason for an edit, at its line in the edited file."""
    site, marker, words = explanation
    before, lines = site.module.document, after.text.split("\n")
    near = _row_in(after, before, max(site.position[0], 1))
    rows = [row for row in _new_rows(Change(before, after)) if marker in lines[row - 1]]
    return AppliedFix(
        "", "", words, (), after, min(rows, key=lambda r: abs(r - near), default=near)
    )


def _new_rows(change: Change) -> list[int]:
    """A line that is only indented further is not new. The line after a deletion stands for it."""
    old, new = ([line.strip() for line in each.text.split("\n")] for each in change)
    opcodes = difflib.SequenceMatcher(None, old, new, False).get_opcodes()
    spans = [
        range(start, max(end, start + 1)) for kind, _, _, start, end in opcodes if kind != "equal"
    ]
    return [index + 1 for span in spans for index in span if index < len(new) and new[index]]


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
