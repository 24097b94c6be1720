"""All that `enable` did and found, as plain data that can be stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from precision_lint.report.base import counted
from precision_lint.runtime.diagnosis import faults
from precision_lint.runtime.enabling.convergence import Convergence
from precision_lint.runtime.enabling.patch import Edit
from precision_lint.runtime.enabling.proof import SMALL_PRODUCT, Proof
from precision_lint.runtime.enabling.timing import Speed
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Change, Document

LOW_SCALE = 128
"""Below this, a loss scale leaves float16 little room between overflow and underflow."""
BFLOAT16_CAPABILITY = 8.0


@dataclass
class Account:
    policy: str
    changes: list[Change] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    already: tuple[str, str] | None = None
    """The half policy that the program has, and where it is set, if that is known."""
    switch: str = ""
    """The setting of its own with which the script can be given a precision, in words."""
    remarks: list[str] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)
    """The edits that are needed and could not be made."""
    left: list[Diagnostic] = field(default_factory=list)
    documents: dict[Path, Document] = field(default_factory=dict)
    other_users: list[Path] = field(default_factory=list)
    """The files that import a changed one, and are no part of this program."""
    inputs: list[str] = field(default_factory=list)
    proof: Proof | None = None
    convergence: Convergence | None = None
    speed: Speed | None = None
    written: bool = False

    def answers(self, free_steps: int, timing: bool | None) -> bool:
        """Whether it holds the free runs and the timing that are asked for."""
        steps = self.convergence.wanted_steps if self.convergence else 0
        return free_steps in (0, steps) and (self.speed is not None or not timing)

    def obstacles(self) -> list[str]:
        """Why the patch is not one to merge. Free runs can make up for a sensitive model."""
        found = self.faults()
        if self.proof and self.proof.is_too_sensitive and not (found or self.converges):
            found.append(
                "nothing exact differs, but this model amplifies rounding too much for single "
                "steps to be compared; let both versions train, with --converge STEPS"
            )
        return found

    @property
    def converges(self) -> bool:
        found = self.convergence.comparisons.values() if self.convergence else ()
        return {each.verdict for each in found} == {"converges"}

    def faults(self) -> list[str]:
        found = [*self.undone]
        found += [
            words for part in (self.proof, self.convergence) if part for words in part.obstacles()
        ]
        if self.left:
            found.append(f"{counted(len(self.left), 'finding')} could not be repaired")
        if self.already and self.already[0] != self.policy:
            name, where = self.already
            found.append(
                f"it already computes under `{name}`; change that{where and ' at ' + where}"
            )
        return found

    def figures(self) -> list[tuple[str, str]]:
        parts = self.proof, self.convergence, self.speed
        return [figure for part in parts if part for figure in part.figures()]

    def notes(self) -> Iterator[str]:
        yield from self.remarks
        for part in (self.proof, self.convergence, self.speed):
            yield from part.notes() if part else ()
        if self.policy == "mixed_float16" and self.proof and self.proof.has_plain_optimizer:
            yield (
                "an optimizer has no loss scale, so small gradients may become zero later in "
                "training. Add one, unless the script scales its loss by hand"
            )
        mean = self.proof and self.proof.mean_product
        if mean and mean < SMALL_PRODUCT and not (self.speed and self.speed.gains):
            yield (
                f"at this size the model is too small to gain much: its matrix products average "
                f"{mean:,.0f} multiply-adds, so a GPU spends its time starting them"
            )
        if reason := self._against_float16():
            yield f"{reason}. bfloat16 has the range of float32: try --policy mixed_bfloat16"

    def _against_float16(self) -> str:
        capabilities = self.proof.gpus.values() if self.proof else ()
        if self.policy != "mixed_float16" or any(c < BFLOAT16_CAPABILITY for c in capabilities):
            return ""
        if any(found.code in (faults.NON_FINITE, faults.COLLAPSE) for found in self.left):
            return "some values do not fit float16"
        curves = (
            [c.patched for c in self.convergence.comparisons.values()] if self.convergence else []
        )
        scales = [curve["scale"] for curve in curves if any(curve["skipped"])]
        scales += [self.proof.lowest_scale] if self.proof and self.proof.lowest_scale else []
        lowest = min(scales, default=LOW_SCALE)
        return f"the loss scale falls to {lowest:g}" if lowest < LOW_SCALE else ""
