"""The same optimizer step on both sides."""

from __future__ import annotations

from precision_lint.runtime.compare.evidence import Evidence, Stage, number
from precision_lint.runtime.recorder.schema import Step
from precision_lint.runtime.results import Difference


class StepPair:
    def __init__(self, evidence: Evidence, old: Step, new: Step) -> None:
        self.evidence, self.old, self.new = evidence, old, new
        self.applied = not (old["skipped"] or new["skipped"])
        index = old["optimizer"]
        self.optimizers = (
            evidence.original["optimizers"][index],
            evidence.migrated["optimizers"][index],
        )
        self._several = len(evidence.original["optimizers"]) > 1
        self.label = self.optimizers[0]["kind"] + (f" #{index + 1}" if self._several else "")

    def differs(
        self, stage: Stage, cause: str, message: str, *values: str | float | None, layer: str = ""
    ) -> None:
        """Note a difference, with the original's value and the migrated one."""
        before, after = (value if isinstance(value, str) else number(value) for value in values)
        message += f" ({self.label})" if self._several else ""
        difference = Difference(cause, message, before, after, self.old["number"], layer or None)
        self.evidence.add(self.old["clock"], stage, difference, self.old["optimizer"])
