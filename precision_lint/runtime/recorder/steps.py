"""The host's side of an optimizer step: what is recorded, injected and put back.

The replay is steered along the original's path. Its gradients are measured and then replaced by
the original's, and so are its new weights. Each stage is thus judged on equal inputs, and
rounding errors do not grow from step to step.
"""

from __future__ import annotations

import collections
from typing import Any, Callable

import numpy as np

from .archive import Array, measure, norm, sample
from .lost_updates import LostUpdates
from .schema import Optimizer, Step
from .session import Session, ending, on_host

GRACE = 4  # a loop may run this many times --steps, undone, so that a short script reaches its end
MAX_OPTIMIZERS = 8


class Backward:
    """What was differentiated and clipped since an optimizer last took it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.objectives: dict[tuple[int, str], float] = {}
        self.clipped_norms: list[float] = []

    @on_host
    def objective(self, keys: list[str], replica: int, arrays: list[Array]) -> None:
        self.session.flag("differentiates")
        total = sum(float(np.sum(array, dtype="float64")) for array in arrays)
        self.objectives.update({(replica, key): total for key in keys})

    @on_host
    def clipped(self, arrays: list[Array]) -> None:
        self.clipped_norms.append(norm(np.array([norm(array) for array in arrays])))


class StepLog:
    """The steps of one optimizer."""

    def __init__(
        self, backward: Backward, record: Optimizer, settings: Callable[[], dict[str, float]]
    ) -> None:
        self.session = session = backward.session
        self.record = record
        self.lost = LostUpdates(session)
        self._backward = backward
        self._settings = settings
        self._index = len(session.trace["optimizers"])
        self._numbers: collections.Counter[int] = collections.Counter()
        self._steps: dict[int, Step] = {}
        self._before: dict[int, list[Array]] = {}
        self._overflows = 0
        reference = session.archive.reference
        self._reference = {
            step["number"]: step
            for step in (reference["steps"] if reference else [])
            if step["optimizer"] == self._index
        }
        session.trace["optimizers"].append(record)

    def current(self) -> Step | None:
        """The step that has begun, unless it is past those that are recorded."""
        return self._steps.get(self._numbers[0])

    def _should_inject(self, number: int) -> bool:
        if self.session.job["probe"]:
            return False
        if self.session.replaying:
            return number in self._reference and self._reference[number]["injected"]
        if str(self._index) in self.session.job["inject_at"]:
            return number == self.session.job["inject_at"][str(self._index)]
        # Without a dynamic scale the optimizer's state is spoilt for good, so that comes last.
        limit = self.session.job["steps"]
        planned = min(3, max(2, limit - 1)) if self.record["dynamic"] else max(2, limit)
        done = any(step["injected"] for step in self._steps.values())
        return not done and number - self._overflows == planned

    def _open(self, number: int, scale: float) -> Step:
        return {
            "optimizer": self._index,
            "number": number,
            "clock": self.session.clocks[0],
            "replicas": 0,
            "scale": scale,
            "next_scale": scale,
            "objective": None,
            "injected": self._should_inject(number),
            "skipped": True,
            "finite": True,
            "iterations": 0,
            "learning_rate": None,
            "settings": self._settings(),
            "clipped_norms": self._backward.clipped_norms[:100],
            "sparse": [],
            "weight_norms": {},
            "gradients": {},
            "updates": {},
        }

    @on_host
    def begin(self, keys: list[str], replica: int, arrays: list[Array]) -> list[Array]:
        """Take the scale, and return what to add to the first gradient."""
        self._numbers[replica] += 1
        number, limit = self._numbers[replica], self.session.job["steps"]
        if self._index >= MAX_OPTIMIZERS:
            self.session.finish(ending("stopped", f"after {MAX_OPTIMIZERS} optimizers"))
        if number - self._overflows > GRACE * limit:
            self.session.finish(ending("stopped", "in a long training loop"))
        if number not in self._steps and number - self._overflows <= limit:
            self._steps[number] = self._open(number, float(arrays[0]))
        self._backward.clipped_norms.clear()
        objectives = [self._backward.objectives.pop((replica, key), None) for key in keys]
        step = self._steps.get(number)
        if step is None:
            self.session.flag("undone")
            return [np.zeros(())]
        step["replicas"] += 1
        objective = next((value for value in objectives if value is not None), None)
        if objective is not None:
            step["objective"] = (step["objective"] or 0.0) + objective
        return [np.array(np.inf if step["injected"] else 0.0)]

    @on_host
    def before(self, replica: int, weights: list[Array]) -> None:
        self._before[replica] = weights

    @on_host
    def gradients(
        self, keys: list[str], sparse: list[str], replica: int, arrays: list[Array]
    ) -> list[Array]:
        """Take the learning rate and the gradients as the update rule receives them."""
        step = self._steps.get(self._numbers[replica])
        if step is None or (replica and not self.session.replaying):
            return arrays
        rate, *gradients = arrays
        stored = [self._share("gradient", step, key, g) for key, g in zip(keys, gradients)]
        if replica == 0:
            step["skipped"], step["learning_rate"], step["sparse"] = False, float(rate), sparse
            step["gradients"] = dict(zip(keys, map(measure, gradients, stored)))
            self.lost.given(keys, gradients)
        return [rate, *(old if new is None else new for old, new in zip(gradients, stored))]

    @on_host
    def end(self, keys: list[str], replica: int, arrays: list[Array]) -> list[Array]:
        """Take the scale, the step count and the weights; return those to go on with."""
        scale, iterations, *after = arrays
        before = self._before.pop(replica)
        self.session.clocks[replica] += 1
        step = self._steps.get(self._numbers[replica])
        if replica == 0:
            if step is not None:
                self._close(step, float(scale), int(iterations), zip(keys, before, after))
            self.session.progress[self._index] = self._numbers[0] - self._overflows
        if step is None:
            return [scale, iterations, *before]
        if step["number"] in self._reference:
            iterations = np.array(self._reference[step["number"]]["iterations"])
        if step["injected"]:
            return [scale, iterations, *before]
        if replica == 0 or self.session.replaying:
            stored = [self._share("weight", step, key, new) for key, new in zip(keys, after)]
            after = [
                old if new is None else self.session.jitter(new) for old, new in zip(after, stored)
            ]
        return [scale, iterations, *after]

    def _close(self, step: Step, scale: float, iterations: int, weights: Any) -> None:
        step["next_scale"], step["iterations"] = scale, iterations
        for key, before, after in weights:
            step["finite"] &= bool(np.isfinite(after).all())
            if not step["skipped"]:
                with np.errstate(invalid="ignore"):
                    update = sample(after) - sample(before)
                step["updates"][key] = measure(update, self._share("update", step, key, update))
                step["weight_norms"][key] = norm(sample(before))
                self.lost.taken(step, key, before, after)
        # A replay keeps the original's count, so that both take the same steps.
        skipped = self._reference.get(step["number"], step)["skipped"]
        if skipped and not step["injected"] and self._overflows < self.session.patience:
            self._overflows += 1
        self.session.trace["steps"].append(step)
        self.session.announce(f"step {step['number']}" + ", skipped" * step["skipped"])
        if self.session.job["probe"] in ("shadow", "first-step"):
            self.session.finish(ending("stopped"))

    def _share(self, what: str, step: Step, key: str, array: Array) -> Array | None:
        if self.session.job["probe"] and (what, step["clock"]) != ("gradient", 0):
            return None  # The shadow takes one step.
        return self.session.archive.share(f"{what}/{self._index}/{step['number']}/{key}", array)
