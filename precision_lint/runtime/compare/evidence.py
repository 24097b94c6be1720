"""Collects differences with their lines and likely repairs, and orders them as they arose."""

import enum

from precision_lint.runtime.compare.grounds import ran_half
from precision_lint.runtime.compare.tolerance import Tolerance
from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.recorder.schema import Step, Trace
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
        self._found.append((clock, stage, explained(difference, self.migrated, optimizer)))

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


_IN_ANY_FRAMEWORK = {
    "hyperparameter": "pass the original's value here, as the default may have changed",
    "optimizer": "build the original's class of optimizer",
}
_OF_WRAPPER = ("scaling-", "loss-scale", "growth-period", "multiplier", "skipped-step")
_OF_OPTIMIZER = ("optimizer", "learning-rate", "hyperparameter", "updates")


def explained(difference: Difference, migrated: Trace, optimizer: int | None) -> Difference:
    return difference._replace(
        where=difference.where or _where(difference, migrated, optimizer),
        repair={**_IN_ANY_FRAMEWORK, **running_of(migrated).repairs}.get(difference.cause, ""),
    )


def _where(difference: Difference, migrated: Trace, optimizer: int | None) -> str:
    if optimizer is not None:
        record = migrated["optimizers"][optimizer]
        bypassed = difference.cause == "skipped-step" and running_of(migrated).scaler_takes_step
        if difference.cause.startswith(_OF_WRAPPER) and not bypassed:
            return record["wrapped_at"]
        return record["where"] if difference.cause in _OF_OPTIMIZER else record["applied_at"]
    places = {call["model"]: call["where"] for call in migrated["calls"].values()}
    places |= {layer["name"]: layer["where"] for layer in migrated["layers"]}
    return places.get((difference.layer or "").partition("/")[0], "")
