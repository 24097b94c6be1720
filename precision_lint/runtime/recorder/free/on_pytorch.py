"""Reads the losses or the times of a PyTorch script's steps."""

from __future__ import annotations

import math
from typing import Any, Callable

from .. import devices
from ..patching import wrap
from ..pytorch.bridge import PyTorchBridge
from ..pytorch.functions import Functions
from ..pytorch.objectives import Objectives
from ..pytorch.redirect import Redirect
from ..pytorch.stepping import hook_steps
from ..session import Session
from .logs import Curves, Stopwatch


def _bridge(session: Session) -> PyTorchBridge:
    assert isinstance(session.bridge, PyTorchBridge)
    return session.bridge


def prepare(session: Session) -> None:
    bridge = _bridge(session)
    bridge.torch.manual_seed(session.job["seed"])
    if not devices.has_cuda(session):
        functions = Functions(session, bridge)
        Redirect(session, functions).install()
        functions.install()


def record_losses(curves: Curves) -> None:
    session, bridge = curves.session, _bridge(curves.session)
    objectives, seeds = Objectives(session, bridge), iter(range(1 << 30))
    objectives.install()

    def stepped(optimizer: Any, scaler: Any, skipped: bool) -> None:
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        objective, scale = objectives.take(parameters), scaler.get_scale() if scaler else 1.0
        curves.step(optimizer, objective.total / scale if objective else math.nan, skipped, scale)
        # How many numbers dropout draws can depend on the dtype, which would shift all later draws.
        bridge.torch.manual_seed((session.job["seed"] << 30) + next(seeds))

    _after_each_step(bridge.torch, stepped)


def time_steps(stopwatch: Stopwatch) -> None:
    torch = _bridge(stopwatch.session).torch
    _after_each_step(torch, lambda optimizer, scaler, skipped: stopwatch.step(optimizer))


def _after_each_step(torch: Any, stepped: Callable[[Any, Any, bool], None]) -> None:
    """It is given the optimizer, the scaler if there is one, and whether the step was skipped."""
    depth, applied = 0, False

    def run(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal depth
        depth += 1
        try:
            return original(*args, **kwargs)
        finally:
            depth -= 1

    def step(original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal applied
        applied = not getattr(optimizer, "found_inf", False)  # A fused one skips by itself.
        result = run(original, optimizer, *args, **kwargs)
        if not depth:
            stepped(optimizer, None, False)
        return result

    def scaler_step(original: Any, scaler: Any, /, optimizer: Any, *args: Any, **kw: Any) -> Any:
        nonlocal applied
        applied = False
        result = run(original, scaler, optimizer, *args, **kw)
        stepped(optimizer, scaler, not applied)
        return result

    hook_steps(torch, step)
    wrap(torch.amp.GradScaler, "step", scaler_step)
