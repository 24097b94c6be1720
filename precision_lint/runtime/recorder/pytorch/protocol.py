"""Notes where a script departs from the order of calls that a `GradScaler` and autocast need."""

from __future__ import annotations

import re
import sys
from typing import Any, NamedTuple

from ..patching import context, wrap, wrap_any
from ..probing.stage import ProbeState
from ..probing.values import Marks
from ..symptoms import LapseKind, Place, ScalerMisuse
from .bridge import PyTorchBridge
from .objectives import graph, is_leaf, scaler_of
from .stepping import hook_steps, trained

SMALLEST_LIMIT = 1e-3  # of a clip, once unscaled. A larger one may allow for the scale.


class Gradient(NamedTuple):
    """As a backward pass left it."""

    scaler: Any
    size: float
    place: Place | None
    clipped_at: Place | None = None


class Protocol:
    def __init__(self, stage: ProbeState, bridge: PyTorchBridge) -> None:
        self._stage, self._bridge = stage, bridge
        self._gradients: Marks[Gradient] = Marks()  # by parameter, until they are unscaled
        self._halved: Place | None = None
        self._stepping = self._updating = False  # in the scaler's call, and in the optimizer's
        self._made: Marks[Place | None] = Marks()  # by scaler
        self._scalers: Marks[tuple[Any, int]] = Marks()  # by optimizer, and how often it was new
        self._regions: list[Place | None] = []
        self._outdated: set[int] = set()  # optimizers that stepped while casts were cached

    def install(self) -> None:
        torch = self._bridge.torch
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.amp.GradScaler, "unscale_", self._unscale)
        wrap(torch.amp.GradScaler, "step", self._scaler_step)
        wrap(torch.nn.Module, "half", self._halve)
        wrap(torch.amp.GradScaler, "__init__", self._make_scaler)
        wrap(torch.autocast, "__enter__", self._enter)
        wrap(torch.autocast, "__exit__", self._exit)
        wrap(torch, "clear_autocast_cache", self._clear_casts)
        hook_steps(torch, self._step)
        homes = torch.nn.utils, sys.modules["torch.nn.utils.clip_grad"]
        wrap_any(homes, ["clip_grad_norm_", "clip_grad_value_"], self._clip)

    def _note(
        self, kind: LapseKind, place: Place | None, other: Place | None, scaler: Any
    ) -> ScalerMisuse:
        lapses = self._stage.probe["lapses"]
        known = next((x for x in lapses if (x["kind"], x["place"]) == (kind, place)), None)
        if known is None:
            scale = scaler.get_scale() if scaler else 1.0
            known = {"kind": kind, "place": place, "other": other, "scale": scale, "raised": False}
            lapses.append(known)
        return known

    def _here(self) -> Place | None:
        spot = self._stage.frame.spot
        return spot.place if spot.in_code else self._stage.line()

    def _size(self, parameter: Any) -> float:
        with self._bridge.unseen():
            gradient = parameter.grad.detach()
            return float((gradient._values() if gradient.is_sparse else gradient).float().norm())

    def _halve(self, original: Any, module: Any) -> Any:
        self._halved = self._here()
        return original(module)

    def _make_scaler(self, original: Any, scaler: Any, /, *args: Any, **kwargs: Any) -> None:
        self._made.set(scaler, self._here())
        original(scaler, *args, **kwargs)

    def _enter(self, original: Any, region: Any) -> Any:
        self._regions.append(self._stage.line())
        return original(region)

    def _exit(self, original: Any, region: Any, /, *error: Any) -> Any:
        self._regions.pop()
        return original(region, *error)

    def _clear_casts(self, original: Any) -> None:
        """The outermost region calls this as it ends."""
        self._outdated.clear()
        original()

    def _backward(self, original: Any, /, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if context.step:
            return original(tensors, *args, **kwargs)
        with self._bridge.unseen():
            nodes = graph(self._bridge.tensors(tensors))
        result = original(tensors, *args, **kwargs)
        scaler, place = scaler_of(nodes), self._here()
        self._stage.probe["differentiated"] = self._stage.probe["differentiated"] or place
        for leaf in (node.variable for node in nodes if is_leaf(node)):
            if leaf.grad is not None:
                self._gradients.set(leaf, Gradient(scaler, self._size(leaf), place))
        return result

    def _clip(self, original: Any, /, parameters: Any, *args: Any, **kwargs: Any) -> Any:
        parameters = [parameters] if self._bridge.is_tensor(parameters) else list(parameters)
        limit = args[0] if args else kwargs.get("max_norm", kwargs.get("clip_value", 0))
        for parameter in parameters:
            known = self._gradients.get(parameter)
            if known and known.scaler and float(limit) < SMALLEST_LIMIT * known.scaler.get_scale():
                self._gradients.set(parameter, known._replace(clipped_at=self._here()))
        return original(parameters, *args, **kwargs)

    def _unscale(self, original: Any, scaler: Any, /, optimizer: Any) -> Any:
        return self._through(scaler, optimizer, lambda: original(scaler, optimizer))

    def _scaler_step(self, original: Any, scaler: Any, /, optimizer: Any, *a: Any, **k: Any) -> Any:
        last, renewals = self._scalers.get(optimizer) or (scaler, 0)
        renewed = last is not scaler and self._made.get(last) == self._made.get(scaler)
        self._scalers.set(optimizer, (scaler, renewals + renewed))
        if renewed and renewals and scaler.is_enabled():  # Once may be a restart.
            self._note("new-scaler", self._made.get(scaler), self._here(), scaler)
        return self._through(scaler, optimizer, lambda: original(scaler, optimizer, *a, **k))

    def _through(self, scaler: Any, optimizer: Any, call: Any) -> Any:
        """The scaler is about to unscale this optimizer's gradients, unless it has."""
        if self._stepping or not scaler.is_enabled():
            return call()
        parameters, here, lapse = trained(optimizer), self._here(), None
        found = list(filter(None, map(self._gradients.get, parameters)))
        if found and not any(each.scaler for each in found):
            lapse = self._note("not-scaled", found[0].place, here, scaler)
        elif clipped := next((each.clipped_at for each in found if each.clipped_at), None):
            self._note("clipped-scaled", clipped, here, scaler)
        for parameter in parameters:
            self._gradients.discard(parameter)
        self._stepping = True
        try:
            return call()
        except Exception as error:
            if "unscale_() has already been called" in str(error):
                lapse = self._note("unscaled-twice", here, None, scaler)
            elif re.search(r"step\(\) has already been called|called after step", str(error)):
                lapse = self._note("no-update", here, None, scaler)
            elif "FP16 gradients" in str(error):
                lapse = self._note("half-parameters", self._halved or here, here, scaler)
            elif "_scale is None" not in str(error):
                raise
            if lapse:
                lapse["raised"] = True
            raise
        finally:
            self._stepping = False

    def _step(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A gradient that has changed since its backward pass may have been unscaled by hand."""
        torch = self._bridge.torch
        device = "cuda" if torch.cuda.is_available() else "cpu"
        caching = torch.is_autocast_enabled(device) and torch.is_autocast_cache_enabled()
        if caching and self._regions and not self._updating:
            if id(optimizer) in self._outdated:
                self._note("stale-casts", self._regions[0], self._here(), None)
            self._outdated.add(id(optimizer))
        for parameter in trained(optimizer)[:1]:
            known = self._gradients.get(parameter)
            scaled = known and known.scaler and known.scaler.get_scale() != 1
            if known and scaled and known.size and repr(known.size) == repr(self._size(parameter)):
                self._note("bypassed", self._here(), known.place, known.scaler)
        outer, self._updating = self._updating, True  # `step` may call that of a base class
        try:
            return original(optimizer, *args, **kwargs)
        finally:
            self._updating = outer
