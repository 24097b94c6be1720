"""Times the steps of both versions without the recorder, and reads their peak memory."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from precision_lint.runtime.compare import endings
from precision_lint.runtime.diagnosis.examination import Examiner
from precision_lint.runtime.enabling.proof import size
from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.measurements import Timing

RUNS = 2
"""Of each version, in turn, so that a card which warms up favours neither."""
STEPS, FEWEST_STEPS = 30, 5


class Side(NamedTuple):
    """The quartiles of one version's step times, in seconds, and the peak memory of each run."""

    low: float
    median: float
    high: float
    peaks: list[int]

    @classmethod
    def of(cls, runs: Sequence[Timing]) -> "Side":
        low, median, high = statistics.quantiles([time for run in runs for time in run["seconds"]])
        return cls(low, median, high, [peak for run in runs if (peak := run["peak_bytes"])])

    def time(self) -> str:
        low, median, high = (f"{float(f'{1000 * each:.3g}'):g}" for each in self[:3])
        return f"{median} ms (quartiles {low} and {high})"

    def memory(self) -> str:
        return " to ".join(dict.fromkeys(map(size, (min(self.peaks), max(self.peaks)))))


@dataclass
class Speed:
    sides: tuple[Side, Side] | None
    """In float32, and with the patch."""
    accelerator: str = ""
    failure: str = ""

    @property
    def verdict(self) -> str:
        """Only a gap between the quartiles counts, and on a CPU nothing does."""
        if not (self.sides and self.accelerator):
            return ""
        old, new = self.sides
        if new.high < old.low:
            return (
                f"A step is {old.median / new.median:.2f} times as fast on the {self.accelerator}"
            )
        return (
            f"A step is {'slower' if new.low > old.high else 'no faster'} on the {self.accelerator}"
        )

    @property
    def gains(self) -> bool:
        return bool(self.sides and self.accelerator and self.sides[1].high < self.sides[0].low)

    def figures(self) -> Iterator[tuple[str, str]]:
        if self.sides:
            old, new = self.sides
            device = self.accelerator or "CPU"
            yield "step time", f"{old.time()} in float32, {new.time()} now, on the {device}"
            if old.peaks and new.peaks:
                yield "peak memory", f"{old.memory()} in float32, {new.memory()} now"

    def notes(self) -> Iterator[str]:
        if not self.sides:
            yield f"the steps were not timed: {self.failure}"
            return
        old, new = self.sides
        if not self.accelerator:
            yield "a CPU's step times say nothing about an accelerator's"
        if old.peaks and new.peaks and min(new.peaks) > max(old.peaks):
            yield (
                "peak memory rose: the half-precision copies of the weights take more than the "
                "activations save. A larger batch turns that round"
            )


def measure(examiner: Examiner, old: Program, new: Program) -> Speed:
    options = examiner.options._replace(steps=STEPS, free="timing")
    runs: list[Timing] = []
    for program, side in ((old, "the original"), (new, "the patched script")) * RUNS:
        role = f"{side} against the clock"
        trace = examiner.runner.run(examiner.worker, program, options, role=role).trace
        if "timing" not in trace or len(trace["timing"]["seconds"]) < FEWEST_STEPS:
            ending, few = trace["ending"], "too few steps were seen after the warm-up"
            failed = ending["how"] in ("crashed", "unable")
            return Speed(
                None, failure=f"{side} fails with {endings.crash(ending)}" if failed else few
            )
        runs.append(trace["timing"])
    return Speed((Side.of(runs[::2]), Side.of(runs[1::2])), runs[0]["device"])
