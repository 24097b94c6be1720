"""What a verification ends in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from precision_lint.runtime.recorder.measurements import Checkpoint
from precision_lint.runtime.recorder.schema import Runtime

Verdict = Literal["equivalent", "different", "inconclusive"]


class VerifyError(Exception):
    """The verifier cannot do its job. The message gives the cause."""


class Difference(NamedTuple):
    """One way in which the migrated run is not the original."""

    cause: str
    message: str
    original: str
    migrated: str
    step: int | None = None
    layer: str | None = None
    where: str = ""  # the migrated program's `file:line`
    repair: str = ""


class Note(NamedTuple):
    """Something to know that does not change the verdict."""

    level: Literal["warning", "intended", "note"]
    name: str
    message: str


class StepSummary(NamedTuple):
    """One optimizer step. Pairs are (original, migrated)."""

    optimizer: str
    step: int
    injected: bool
    loss: tuple[float | None, float | None]
    scale: tuple[float, float]
    skipped: tuple[bool, bool]


class Error(NamedTuple):
    """The relative error of one quantity at one step."""

    quantity: str
    step: int
    value: float
    tolerance: float


class Grounds(NamedTuple):
    """What ran, and what did not."""

    policies: tuple[dict[str, int], dict[str, int]]  # layers by policy: original, migrated
    changed_statements: int
    not_run: list[str]  # the places of the changed statements that did not run
    cut_short: list[str]


@dataclass
class Result:
    case: str
    target: str
    reason: str = ""  # why the verifier could not tell
    differences: list[Difference] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    steps: list[StepSummary] = field(default_factory=list)
    errors: list[Error] = field(default_factory=list)
    layers: int = 0
    calls: int = 0
    findings: list[str] = field(default_factory=list)  # PRC1 findings left after the migration
    original: Runtime | None = None
    migrated: Runtime | None = None
    device: str = "cpu"
    log: str = ""  # the end of the output of a run that failed
    evidence: Grounds | None = None
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict, repr=False)
    """What `enable` could load. It is in no report of `verify`."""

    @property
    def verdict(self) -> Verdict:
        if self.differences:
            return "different"
        return "inconclusive" if self.reason else "equivalent"

    def note(self, level: Literal["warning", "intended", "note"], name: str, message: str) -> None:
        """Add a note, unless one of that name is there. Each intended change is listed."""
        if level == "intended" or all(note.name != name for note in self.notes):
            self.notes.append(Note(level, name, message))

    def largest_errors(self) -> dict[str, Error]:
        """For each quantity, the error that comes closest to its tolerance."""
        largest: dict[str, Error] = {}
        for error in self.errors:
            known = largest.setdefault(error.quantity, error)
            if error.value / error.tolerance > known.value / known.tolerance:
                largest[error.quantity] = error
        return largest


def exit_status(results: Sequence[Result]) -> int:
    verdicts = {result.verdict for result in results}
    return 1 if "different" in verdicts else 2 if "inconclusive" in verdicts else 0
