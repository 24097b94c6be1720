"""Tries remedies by running them, and keeps one only if its fault is gone and none is new."""

from collections.abc import Iterator

from precision_lint.engine.outcome import AppliedFix
from precision_lint.runtime.diagnosis import faults, placing, rounding
from precision_lint.runtime.diagnosis.examination import Examination, Examiner
from precision_lint.runtime.diagnosis.placing import Placed
from precision_lint.runtime.diagnosis.remedies import Remedy, remedies
from precision_lint.runtime.results import VerifyError
from precision_lint.source.document import Change, Document, SourceError

RUNS_FOR_A_FAULT = 12
_NEEDS_SHADOW = (faults.JUMP, faults.FLUSH)


class Repairer:
    def __init__(self, examiner: Examiner) -> None:
        self._examiner = examiner
        self._runs = 0
        self.kept: list[AppliedFix] = []
        """Each fault that was repaired, and how."""

    def repair(self, examination: Examination) -> Examination:
        """The last examination, of a program whose changes are the remedies that held."""
        hopeless: list[tuple[Placed, Examination]] = []
        while True:
            waiting = (f for f in examination.findings if f.wanted)
            fresh = (f for f in waiting if not any(_same(*h, f, examination) for h in hopeless))
            if (finding := next(fresh, None)) is None:
                return examination
            self._runs = 0
            better, steps = next(self._cures(finding, examination, examination), (None, []))
            if better is None:
                hopeless.append((finding, examination))
                continue
            found = finding.diagnostic
            how, document = ", and ".join(steps), examination.sources.module(found.path).document
            fix = AppliedFix(found.code, found.message, how, (), document, found.start.row)
            self.kept.append(fix._replace(written=tuple(_written(examination, better))))
            examination = better

    def _cures(
        self, finding: Placed, current: Examination, start: Examination
    ) -> Iterator[tuple[Examination, list[str]]]:
        """One remedy is best. If each only moves the fault on, the region grows to take that in."""
        moved = []
        for remedy in remedies(finding, current, growing=current is not start):
            after = self._tried(remedy, finding, current)
            if after is None or _breaks(after, start) or _remains(finding, current, after):
                continue
            new = [other for other in after.findings if _is_new(other, after, start)]
            if new := new or _left_beside(finding, current, after):
                moved.append((remedy, after, new[0]))
            else:
                yield after, [remedy.summary]
        for remedy, after, following in moved:
            for cured, steps in self._cures(following, after, start):
                if not _remains(finding, current, cured):
                    yield cured, list(dict.fromkeys([remedy.summary, *steps]))

    def _tried(self, remedy: Remedy, finding: Placed, current: Examination) -> Examination | None:
        self._runs += 1
        if self._runs > RUNS_FOR_A_FAULT:
            return None
        try:
            edited = current.program.edited(remedy.applied(current.sources))
            role = f"a repair of line {finding.diagnostic.start.row}"
            return self._examiner.examine(edited, role)
        except (VerifyError, SourceError):
            return None


def _written(before: Examination, after: Examination) -> Iterator[tuple[Document, int, str]]:
    """The first line that a repair changed in each file. The fault may have shown in another."""
    for path, data in after.program.contents.items():
        if data != before.program.read(path):
            old, new = (each.sources.module(path).document for each in (before, after))
            yield from ((new, row, "") for row in placing.new_rows(Change(old, new))[:1])


def _remains(finding: Placed, before: Examination, after: Examination) -> bool:
    return any(_same(finding, before, other, after) for other in after.findings)


def _left_beside(finding: Placed, before: Examination, after: Examination) -> list[Placed]:
    """Other overflows in the statement. To repair just one can turn a NaN into a silent 0."""
    return [
        other
        for other in after.findings
        if other.fault.code == finding.fault.code == faults.NON_FINITE
        and _same_line(finding, before, other, after)
    ]


def _breaks(after: Examination, start: Examination) -> bool:
    """Whether the script fails in a new way, or sooner."""
    alike = after.trace["ending"]["error"] == start.trace["ending"]["error"]
    return bool(after.error) and not (alike and _reach(after) >= _reach(start))


def _reach(examination: Examination) -> tuple[int, int]:
    return len(examination.trace["steps"]), len(examination.trace["calls"])


def _is_new(finding: Placed, after: Examination, start: Examination) -> bool:
    """What only a shadow shows may have been there all along, if none was run before.

    No remedy narrows a weight or a buffer, so their rounding was only hidden by the fault.
    """
    if finding.fault.code in rounding.CODES:
        return False
    if finding.fault.code in _NEEDS_SHADOW and start.shadow is None:
        return False
    return not any(_same(old, start, finding, after) for old in start.findings)


def _same(old: Placed, before: Examination, new: Placed, after: Examination) -> bool:
    """Whether two runs show one fault: the same operation fails alike, on a line that matches."""
    ops = [scene and scene["op"] for scene in (old.fault.scene, new.fault.scene)]
    alike = (old.fault.code, ops[0]) == (new.fault.code, ops[1])
    return alike and _same_line(old, before, new, after)


def _same_line(old: Placed, before: Examination, new: Placed, after: Examination) -> bool:
    was, now = old.diagnostic, new.diagnostic
    if was.path != now.path:
        return False
    a, b = (each.sources.module(was.path).text.split("\n") for each in (before, after))
    return now.start.row in (placing.successors(a, b, was.start.row) or ())
