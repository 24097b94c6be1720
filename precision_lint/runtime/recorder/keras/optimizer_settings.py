"""Reads an optimizer's loss scaling and settings, whichever Keras made it."""

from __future__ import annotations

import contextlib
from typing import Any

from ..bridge import Bridge
from ..schema import Optimizer

NEVER = 2**31 - 1
"""The growth period with which a subclass keeps a fixed scale on Keras 3."""
SETTINGS = (
    "amsgrad",
    "beta",
    "beta_1",
    "beta_2",
    "centered",
    "clipnorm",
    "clipvalue",
    "epsilon",
    "global_clipnorm",
    "gradient_accumulation_steps",
    "initial_accumulator_value",
    "learning_rate_power",
    "momentum",
    "nesterov",
    "rho",
    "use_ema",
    "weight_decay",
)


def is_wrapper(cls: type) -> bool:
    return any(base.__name__.startswith("LossScaleOptimizer") for base in cls.__mro__)


def chain(optimizer: Any) -> list[Any]:
    """The optimizer and those that it wraps, outermost first."""
    if not is_wrapper(type(optimizer)):
        return [optimizer]
    inner = getattr(optimizer, "inner_optimizer", None) or optimizer._optimizer
    return [optimizer, *chain(inner)]


def generation(bridge: Bridge, optimizer: Any) -> str:
    if bridge.keras3:
        return "keras3"
    return "v2" if hasattr(chain(optimizer)[-1], "_decayed_lr") else "keras2"


def describe(bridge: Bridge, optimizer: Any) -> Optimizer:
    period, multiplier = None, 2.0
    if is_wrapper(type(optimizer)):
        if hasattr(type(optimizer), "dynamic") or bridge.keras3:
            period = optimizer.dynamic_growth_steps
            if getattr(optimizer, "dynamic", True) is False and (period or 0) >= NEVER:
                period = None  # Whether it really ignores an overflow, the injected one shows.
        else:  # TensorFlow 2.3
            period = getattr(optimizer.loss_scale, "increment_period", None)
            multiplier = getattr(optimizer.loss_scale, "multiplier", multiplier)
    return {
        "kind": type(chain(optimizer)[-1]).__name__,
        "generation": generation(bridge, optimizer),
        "dynamic": period is not None,
        "period": None if period is None else int(period),
        "multiplier": None if period is None else float(multiplier),
        "scales_loss": False,
        "where": "",
        "wrapped_at": "",
        "applied_at": "",
    }


def settings(optimizer: Any) -> dict[str, float]:
    """The hyperparameters that are set, other than the learning rate."""
    inner, found = chain(optimizer)[-1], {}
    for name in SETTINGS:
        value: Any = getattr(inner, name, getattr(inner, "_" + name, None))
        with contextlib.suppress(TypeError, ValueError):  # unset, or a schedule
            found[name] = float(value.numpy() if hasattr(value, "numpy") else value)
    return {name: value for name, value in found.items() if value}


def scale(bridge: Bridge, optimizer: Any) -> Any:
    if not is_wrapper(type(optimizer)):
        return bridge.constant(float(getattr(optimizer, "loss_scale_factor", None) or 1))
    if bridge.keras3:
        return bridge.constant(bridge.read(bridge.copies(optimizer.dynamic_scale)[0]))
    value = optimizer.loss_scale
    return bridge.constant(value() if callable(value) else value)


def learning_rate(bridge: Bridge, inner: Any) -> Any:
    if generation(bridge, inner) != "v2":
        return bridge.constant(inner.learning_rate)
    if type(inner).__name__ == "Nadam":  # its `decay` belongs to the momentum schedule
        return bridge.constant(inner._get_hyper("learning_rate"))
    return inner._decayed_lr(bridge.tf.float32)


def step_counter(optimizer: Any) -> Any:
    inner = chain(optimizer)[-1]
    counter = getattr(inner, "_iterations", None)
    return inner.iterations if counter is None else counter
