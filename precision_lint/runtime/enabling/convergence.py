"""Lets both versions train freely, and judges the patch by how far float32's own seeds differ."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from precision_lint.report.base import counted
from precision_lint.runtime.compare import endings
from precision_lint.runtime.diagnosis.examination import Examiner
from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.measurements import Curve
from precision_lint.runtime.recorder.schema import Trace

SEEDS = 3
SPREADS = 2
"""By this many times the range of the seeds, the patched run may end above the worst of them."""
LEAST_MARGIN = 0.05
"""Of the loss. Seeds may end closer together than anyone would care about."""
SAME_START = 0.1
"""How far the first losses of two runs from one seed may be apart, as a share."""
FEWEST_STEPS = 8


class Comparison(NamedTuple):
    """One optimizer's curves. The patched run has the seed of the first in float32."""

    float32: Sequence[Curve]
    patched: Curve

    @property
    def steps(self) -> int:
        return min(len(curve["losses"]) for curve in (*self.float32, self.patched))

    def final_loss(self, curve: Curve) -> float:
        """The mean over the last quarter of the steps."""
        return statistics.fmean(curve["losses"][self.steps * 3 // 4 : self.steps])

    @property
    def finals(self) -> list[float]:
        return list(map(self.final_loss, self.float32))

    @property
    def limit(self) -> float:
        worst, best = max(self.finals), min(self.finals)
        return worst + max(SPREADS * (worst - best), LEAST_MARGIN * abs(worst))

    @property
    def verdict(self) -> Literal["converges", "stalls", "unclear"]:
        """It is unclear if a run that learnt nothing would have passed too."""
        if not all(map(math.isfinite, self.finals)):
            return "unclear"
        if not self.final_loss(self.patched) <= self.limit:  # which NaN is not
            return "stalls"
        start = statistics.fmean(self.float32[0]["losses"][: max(1, self.steps // 20)])
        return "converges" if start > self.limit else "unclear"

    @property
    def began_alike(self) -> bool:
        first = self.float32[0]["losses"][0], self.patched["losses"][0]
        return math.isclose(*first, rel_tol=SAME_START, abs_tol=SAME_START**2)

    def __str__(self) -> str:
        seeds = f"{min(self.finals):.3g} to {max(self.finals):.3g}"
        skipped = sum(self.patched["skipped"][: self.steps])
        return (
            f"the loss ends at {self.final_loss(self.patched):.3g} after "
            f"{counted(self.steps, 'step')}, and at {seeds} with {len(self.float32)} seeds in "
            f"float32; {counted(skipped, 'step')} skipped"
        )


@dataclass
class Convergence:
    wanted_steps: int
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    """By a label that tells several optimizers apart, and is empty for the only one."""
    failure: str = ""

    def has(self, verdict: str) -> bool:
        return any(each.verdict == verdict for each in self.comparisons.values())

    def figures(self) -> Iterator[tuple[str, str]]:
        for label, comparison in self.comparisons.items():
            yield f"convergence{label}", str(comparison)

    def obstacles(self) -> Iterator[str]:
        if self.failure:
            yield self.failure
        for label, each in self.comparisons.items():
            if each.verdict == "stalls":
                yield (
                    f"it does not converge as float32 does{label}: its loss ends at "
                    f"{each.final_loss(each.patched):.3g}, and the seeds allow {each.limit:.3g}"
                )

    def notes(self) -> Iterator[str]:
        found = self.comparisons.values()
        if 0 < (steps := max((each.steps for each in found), default=0)) < self.wanted_steps:
            yield f"the script ends after {steps} of the {self.wanted_steps} steps asked for"
        if self.has("unclear"):
            yield (
                "in float32 the loss falls by no more than its seeds differ, so a stall would not "
                "show; try more steps"
            )
        if not all(each.began_alike for each in found):
            yield "the free runs begin at different losses, so the script has unseeded randomness"


def measure(examiner: Examiner, old: Program, new: Program, steps: int) -> Convergence:
    def run(program: Program, variation: int, role: str) -> Trace:
        options = examiner.options._replace(steps=steps, free="curve", variation=variation)
        return examiner.runner.run(examiner.worker, program, options, role=role).trace

    found, traces = Convergence(steps), []
    roles = [(old, n, f"{steps} steps in float32, seed {n + 1} of {SEEDS},") for n in range(SEEDS)]
    for program, variation, role in [*roles, (new, 0, f"{steps} steps with the patch")]:
        traces.append(trace := run(program, variation, role))
        if trace["ending"]["how"] in ("crashed", "unable"):
            side = "the original" if program is old else "the patched script"
            found.failure = f"in a free run {side} fails with {endings.crash(trace['ending'])}"
            return found
    curves = list(zip(*(trace["curves"] for trace in traces), strict=False))
    for number, (*float32, patched) in enumerate(curves, 1):
        label = f" (optimizer {number}, {patched['optimizer']})" * (len(curves) > 1)
        if (comparison := Comparison(float32, patched)).steps >= FEWEST_STEPS:
            found.comparisons[label] = comparison
    if not found.comparisons:
        found.failure = f"the script takes under {FEWEST_STEPS} steps, too few to see it converge"
    return found
