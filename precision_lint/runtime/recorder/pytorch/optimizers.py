"""Observes each optimizer step, through whichever calls of a `GradScaler` surround it.

A step begins at the first of `unscale_`, the scaler's `step` and the optimizer's own. It ends
with either `step`, or with `update` if there was none.
"""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from ..patching import wrap, wrap_any
from ..probing.values import Marks
from ..schema import Optimizer, Step
from ..session import Session, ending
from ..steps import Backward, StepLog
from .bridge import PyTorchBridge
from .objectives import Objectives
from .parameters import Parameters
from .stepping import Stepping, hook_steps, settings, trained


class OptimizerHooks:
    def __init__(self, session: Session, bridge: PyTorchBridge, parameters: Parameters) -> None:
        self._session, self._bridge, self._parameters = session, bridge, parameters
        self._backward, self._objectives = Backward(session), Objectives(session, bridge)
        self._made: Marks[str] = Marks()
        self._logs: Marks[StepLog] = Marks()
        self._open: dict[int, Stepping] = {}
        self._through_scaler: Stepping | None = None
        self._updating = False
        self._awaiting: list[tuple[Any, Step]] = []  # the scale that `update` will give

    def install(self) -> None:
        torch = self._bridge.torch
        self._objectives.install()
        hook_steps(torch, self._step)
        wrap_any([torch.optim.Optimizer, torch.amp.GradScaler], ["__init__"], self._create)
        wrap(torch.amp.GradScaler, "unscale_", self._unscale)
        wrap(torch.amp.GradScaler, "step", self._scaler_step)
        wrap(torch.amp.GradScaler, "update", self._update_scale)
        homes = torch.nn.utils, sys.modules["torch.nn.utils.clip_grad"]
        wrap_any(homes, ["clip_grad_norm_", "clip_grad_value_"], self._clip)

    def _create(self, original: Any, made: Any, /, *args: Any, **kwargs: Any) -> None:
        self._made.set(made, self._session.lines.where(made))
        original(made, *args, **kwargs)
        if self._session.job["first_scale"] and hasattr(made, "_init_scale"):
            made._init_scale = self._session.job["first_scale"]

    def _clip(self, original: Any, /, parameters: Any, *args: Any, **kwargs: Any) -> Any:
        parameters = [parameters] if self._bridge.is_tensor(parameters) else list(parameters)
        gradients = [p.grad for p in parameters if p.grad is not None]
        self._bridge.observe(self._backward.clipped, gradients)
        for stepping in self._open.values():
            if stepping.step and set(map(id, stepping.parameters)) & set(map(id, parameters)):
                stepping.step["clipped_norms"] += self._backward.clipped_norms
                self._backward.clipped_norms.clear()
        return original(parameters, *args, **kwargs)

    def _unscale(self, original: Any, scaler: Any, /, optimizer: Any) -> Any:
        if scaler.is_enabled():
            self._begin(optimizer, scaler)
        with self._bridge.unseen():
            return original(scaler, optimizer)

    def _scaler_step(self, original: Any, scaler: Any, /, optimizer: Any, *a: Any, **k: Any) -> Any:
        if not scaler.is_enabled() or self._through_scaler:
            return original(scaler, optimizer, *a, **k)
        self._through_scaler = self._begin(optimizer, scaler)
        try:
            result = original(scaler, optimizer, *a, **k)
        finally:
            self._through_scaler = None
        self._end(id(optimizer))
        return result

    def _step(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._updating:  # as that of a base class, or of an optimizer inside a wrapper
            return original(optimizer, *args, **kwargs)
        self._updating = True
        try:
            if closure := kwargs.get("closure") or next(filter(callable, args[:1]), None):
                result = self._step_with(closure, partial(original, optimizer), optimizer)
            else:
                self._steer(optimizer)
                with self._bridge.unseen():
                    result = original(optimizer, *args, **kwargs)
        finally:
            self._updating = False
        if not self._through_scaler:
            self._end(id(optimizer))
        return result

    def _step_with(self, closure: Any, step: Any, optimizer: Any) -> Any:
        """The gradients are those of the closure's first call."""
        losses = []

        def observed() -> Any:
            losses.append(closure())
            if len(losses) == 1:
                self._steer(optimizer)
            return losses[-1]

        return step(observed)

    def _steer(self, optimizer: Any) -> None:
        if stepping := self._through_scaler or self._begin(optimizer, None):
            stepping.steer(optimizer)

    def _update_scale(self, original: Any, scaler: Any, /, *args: Any, **kwargs: Any) -> Any:
        for identity in [key for key, each in self._open.items() if each.scaler is scaler]:
            self._end(identity)
        with self._bridge.unseen():
            result = original(scaler, *args, **kwargs)
            for step in (step for owner, step in self._awaiting if owner is scaler):
                step["next_scale"] = scaler.get_scale()
        self._awaiting = [each for each in self._awaiting if each[0] is not scaler]
        return result

    def _begin(self, optimizer: Any, scaler: Any) -> Stepping | None:
        if id(optimizer) not in self._open and (parameters := trained(optimizer)):
            objective = self._objectives.take(parameters)
            scaler = scaler or (objective and objective.scaler)
            log = self._logs.get(optimizer) or self._log(optimizer, scaler)
            log.record["scales_loss"] |= bool(objective.scaler if objective else scaler)
            keyed = {self._parameters.key(parameter): parameter for parameter in parameters}
            if objective:
                self._backward.objective(list(keyed), 0, [objective.total])
            self._open[id(optimizer)] = Stepping(self._bridge, log, keyed, scaler)
        return self._open.get(id(optimizer))

    def _end(self, identity: int) -> None:
        if stepping := self._open.pop(identity, None):
            if not stepping.log.record["applied_at"]:
                stepping.log.record["applied_at"] = self._session.lines.where()
            stepping.end()
            if stepping.step and stepping.scaler:
                self._awaiting.append((stepping.scaler, stepping.step))
            if stepping.step and self._session.job["probe"] and not stepping.step["finite"]:
                self._session.cut("the script was stopped once its weights were not finite")
                self._session.finish(ending("finished"))

    def _log(self, optimizer: Any, scaler: Any) -> StepLog:
        where = self._made.get(optimizer) or ""
        record: Optimizer = {
            "kind": type(optimizer).__name__,
            "generation": "pytorch",
            "dynamic": bool(scaler),
            "period": int(scaler.get_growth_interval()) if scaler else None,
            "multiplier": float(scaler.get_growth_factor()) if scaler else None,
            "scales_loss": False,
            "where": where,
            "wrapped_at": self._made.get(scaler) or where,
            "applied_at": "",
        }
        log = StepLog(self._backward, record, partial(settings, optimizer))
        self._logs.set(optimizer, log)
        return log
