"""Keeps the losses or the times of a free run, and ends it after the steps that were asked for."""

from __future__ import annotations

import time

from ..measurements import Curve, Timing
from ..session import Session, ending, on_host
from . import accelerators

WARM_UP = 10
"""The steps in which kernels are chosen, graphs are compiled and the loss scale settles."""


class Curves:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._curves: dict[int, tuple[object, Curve]] = {}
        session.trace["curves"] = []

    @on_host
    def step(self, optimizer: object, loss: float, skipped: bool, scale: float) -> None:
        if id(optimizer) not in self._curves:
            name = type(optimizer).__name__
            new: Curve = {"optimizer": name, "losses": [], "skipped": [], "scale": scale}
            self._curves[id(optimizer)] = optimizer, new  # It is kept so that its id is.
            self.session.trace["curves"].append(new)
        _, curve = self._curves[id(optimizer)]
        if len(curve["losses"]) == self.session.job["steps"]:  # so the others have had their turn
            self.session.finish(ending("stopped"))
        curve["losses"].append(loss)
        curve["skipped"].append(skipped)
        curve["scale"] = scale
        self.session.announce(f"step {len(curve['losses'])}")


class Stopwatch:
    """A step lasts from one update to the next, so the time to fetch its batch counts too."""

    def __init__(self, session: Session) -> None:
        self.session, self._accelerator = session, accelerators.of(session.bridge)
        self._timing: Timing = {"seconds": [], "peak_bytes": None, "device": ""}
        self._first: object = None
        self._steps, self._last = 0, 0.0
        session.trace["timing"] = self._timing

    @on_host
    def step(self, stepper: object) -> None:
        """Where several things take steps, the first of them marks the time."""
        self._first = stepper if self._first is None else self._first
        if stepper is not self._first:
            return
        self._accelerator.wait()
        now, timing = time.perf_counter(), self._timing
        self._steps += 1
        if self._steps == WARM_UP:
            self._accelerator.reset_peak()
        elif self._steps > WARM_UP:
            timing["seconds"].append(now - self._last)
            timing["peak_bytes"], timing["device"] = self._accelerator.peak_and_name()
        if len(timing["seconds"]) == self.session.job["steps"]:
            self.session.finish(ending("stopped"))
        self._last = time.perf_counter()
