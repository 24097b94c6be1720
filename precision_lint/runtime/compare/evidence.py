"""Collects differences, and orders them as they arose."""

from __future__ import annotations

import enum

from precision_lint.runtime.compare import repairs
from precision_lint.runtime.compare.grounds import ran_half
from precision_lint.runtime.compare.tolerance import Tolerance
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.results import Difference, Error, Result


class Stage(enum.IntEnum):
    """The order within one step. A cause comes before what follows from it."""

    LAYERS = enum.auto()
    WEIGHTS = enum.auto()
    DATA = enum.auto()
    DTYPES = enum.auto()
    SCALING = enum.auto()
    OUTPUTS = enum.auto()
    LOSS = enum.auto()
    SKIPPING = enum.auto()
    SETTINGS = enum.auto()
    GRADIENTS = enum.auto()
    UPDATES = enum.auto()
    ENDING = enum.auto()


def enables(original: Trace, migrated: Trace) -> bool:
    """Whether this compares float32 with mixed precision, which takes one and the same Keras."""
    same = original["runtime"]["keras"] == migrated["runtime"]["keras"]
    return same and ran_half(migrated) and not ran_half(original)


class Evidence:
    def __init__(self, original: Trace, migrated: Trace, result: Result, limits: Tolerance) -> None:
        self.original, self.migrated, self.result = original, migrated, result
        self.tolerance = limits
        self.enabling = enables(original, migrated)
        self.lagging: set[int] = set()  # the optimizers whose state lacks a step that overflowed
        self.crashed = migrated["ending"]["how"] == "crashed"
        self.foreign_input: int | None = None  # the clock at which a model got unreplayed data
        self._found: list[tuple[int, Stage, Difference]] = []

    def add(
        self, clock: int, stage: Stage, difference: Difference, optimizer: int | None = None
    ) -> None:
        self._found.append((clock, stage, repairs.explained(difference, self.migrated, optimizer)))

    def within(self, quantity: str, step: int, error: float, limit: float) -> bool:
        self.result.errors.append(Error(quantity, step, error, limit))
        return error <= limit

    def step_at(self, clock: int) -> int | None:
        """The number of the step that the original took next."""
        return next((s["number"] for s in self.original["steps"] if s["clock"] == clock), None)

    def conclude(self) -> None:
        found = sorted(self._found, key=lambda entry: entry[:2])
        if found and self.foreign_input is not None:
            clock, stage, first = found[0]
            if clock >= self.foreign_input and first.cause in ("loss", "gradients"):
                self.result.reason = (
                    "the script feeds its model data that changes from run to run, so its "
                    f"{stage.name.lower()} cannot be compared; seed that data"
                )
                return
        first_of_cause: dict[str, Difference] = {}
        for _, _, difference in found:
            first_of_cause.setdefault(difference.cause, difference)
        self.result.differences = list(first_of_cause.values())


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"
