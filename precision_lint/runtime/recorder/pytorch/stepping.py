"""One optimizer step: carries its gradients and parameters to the log, and the replay's back."""

from __future__ import annotations

import re
from typing import Any, Callable

import numpy as np

from ..bridge import HALF, dtype_name
from ..patching import wrap
from ..steps import StepLog
from .bridge import PyTorchBridge

# These choose an implementation, or are a scheduler's notes.
_NOT_SETTINGS = ("capturable", "differentiable", "foreach", "fused", "initial_lr", "params")
_COMPENSATION = re.compile("kahan|compensat", re.IGNORECASE)


def hook_steps(torch: Any, hook: Callable[..., Any]) -> None:
    """Route `step` through `hook`. Each class of optimizer has its own."""
    mark = f"hooked_by_{id(hook)}"

    def create(original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        if not hasattr(type(optimizer).step, mark):
            wrap(type(optimizer), "step", hook)
            setattr(type(optimizer).step, mark, True)

    wrap(torch.optim.Optimizer, "__init__", create)


def trained(optimizer: Any) -> list[Any]:
    held = (parameter for group in optimizer.param_groups for parameter in group["params"])
    return [each for each in held if each.grad is not None and each.is_floating_point()]


def settings(optimizer: Any) -> dict[str, float]:
    """The hyperparameters that are set, other than the first group's learning rate."""
    found = {}
    for index, group in enumerate(optimizer.param_groups):
        suffix = f" in group {index + 1}" * bool(index)
        for name in group.keys() - {*_NOT_SETTINGS, "" if index else "lr"}:
            if isinstance(value := group[name], (tuple, list)):
                found.update({f"{name}[{at}]{suffix}": item for at, item in enumerate(value)})
            else:
                found[name + suffix] = value
    return {k: float(v) for k, v in sorted(found.items()) if isinstance(v, (int, float)) and v}


class Stepping:
    def __init__(
        self, bridge: PyTorchBridge, log: StepLog, keyed: dict[str, Any], scaler: Any
    ) -> None:
        self._bridge, self.log, self.scaler = bridge, log, scaler
        self._keys, self.parameters = list(keyed), list(keyed.values())
        with bridge.unseen():
            self._scale = np.array(scaler.get_scale() if scaler else 1.0)
            log.before(0, list(map(bridge.to_numpy, self.parameters)))
            (poison,) = log.begin(self._keys, 0, [self._scale])
            if poison:
                gradient = self.parameters[0].grad
                (gradient._values() if gradient.is_sparse else gradient.data).add_(float(poison))
        self.step = log.current()
        self._optimizer: Any = None
        self._generators: list[Any] = []

    def steer(self, optimizer: Any) -> None:
        """A fused optimizer is given scaled gradients, and itself skips a step that overflowed."""
        bridge = self._bridge
        with bridge.unseen():
            if self.step is None or getattr(optimizer, "found_inf", False):
                return
            has_half = any(dtype_name(each.dtype) in HALF for each in self.parameters)
            self.log.lost.dtypes = {}
            if has_half and self.log.session.job["probe"] == "run":
                self._optimizer, self._generators = optimizer, self._random_state()
            scale = float(getattr(optimizer, "grad_scale", None) or 1)
            given = {k: p for k, p in zip(self._keys, self.parameters) if p.grad is not None}
            sparse = [key for key, parameter in given.items() if parameter.grad.is_sparse]
            rate = np.array(float(optimizer.param_groups[0].get("lr") or 0))
            ours = [bridge.to_numpy(parameter.grad) / scale for parameter in given.values()]
            _, *theirs = self.log.gradients(list(given), sparse, 0, [rate, *ours])
            for parameter, old, new in zip(given.values(), ours, theirs):
                if new is not old and parameter.grad.is_sparse:
                    dense = bridge.like(new * scale, parameter)
                    parameter.grad = dense.sparse_mask(parameter.grad.coalesce())
                elif new is not old:
                    bridge.assign(parameter.grad, new * scale)

    def end(self) -> None:
        """No count of steps is given, since PyTorch keeps one for each parameter, or none."""
        if self._optimizer is not None:
            with self._bridge.unseen():
                self.log.lost.dtypes = self._updated_directly(self._optimizer)
        ours = list(map(self._bridge.to_numpy, self.parameters))
        _, _, *theirs = self.log.end(self._keys, 0, [self._scale, np.array(0), *ours])
        for parameter, old, new in zip(self.parameters, ours, theirs):
            if new is not old:
                self._bridge.assign(parameter, new)

    def _random_state(self) -> list[Any]:
        torch = self._bridge.torch
        gpus = {each.device for each in self.parameters if each.device.type == "cuda"}
        return [torch.get_rng_state(), *map(torch.cuda.get_rng_state, sorted(gpus, key=str))]

    def _updated_directly(self, optimizer: Any) -> dict[str, str]:
        """The dtypes of the half parameters for which what does not move them is lost.

        It is not with a master copy, Kahan summation or stochastic rounding.
        """
        bridge = self._bridge
        if not all(map(bridge.torch.equal, self._generators, self._random_state())):
            return {}
        rates = {
            id(p): group.get("lr") for group in optimizer.param_groups for p in group["params"]
        }
        inner = [x for x in vars(optimizer).values() if isinstance(x, bridge.torch.optim.Optimizer)]
        attributes = [{**vars(each), "state": None} for each in (optimizer, *inner)]
        shared = [each for each in bridge.tensors(attributes) if each.element_size() > 2]
        found = {}
        for key, parameter in zip(self._keys, self.parameters):
            if (dtype := dtype_name(parameter.dtype)) in HALF and rates.get(id(parameter)) != 0:
                state = optimizer.state.get(parameter, {})
                names = [str(name) for name in state if bridge.is_tensor(state[name])]
                mastered = any(_is_master(x, parameter) for x in bridge.tensors(state) + shared)
                if not (mastered or any(map(_COMPENSATION.search, names))):
                    found[key] = dtype
        return found


def _is_master(tensor: Any, parameter: Any) -> bool:
    is_wide = tensor.is_floating_point() and tensor.element_size() > 2
    return bool(
        is_wide and tensor.shape == parameter.shape and tensor.to(parameter).equal(parameter)
    )
