"""What a training loop does, in order. Objects appear as their `identity`.

with autocast():  loss = f(x)     HalfWork
scaler.scale(loss).backward()     Scaled, Backward
scaler.unscale_(optimizer)        Unscaled
clip(gradients)                   Measured
scaler.step(optimizer)            Stepped
scaler.update()                   Updated
"""

from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from precision_lint.interpreter.events import Event, Iteration
from precision_lint.interpreter.values import Unknown
from precision_lint.tensors.dtypes import HALF, PolicyRef
from precision_lint.tensors.tensor import Tensor
from precision_lint.workspace.modules import Site

Owners = frozenset[Unknown] | None
"""The modules whose parameters are meant, by `identity`. None stands for any."""


def autocast_name(device: str, dtype: str | None) -> str:
    return f"{device} {dtype} autocast"


class Region(NamedTuple):
    """Autocast is on. The `device` is `cpu` only if it can be no other."""

    device: str
    dtype: str | None
    policy: PolicyRef
    caching: tuple[Site, int] | None = None
    """The outermost region, which keeps the weights that it has cast, and the loops around it."""

    @classmethod
    def of(cls, device: str, dtype: str | None, site: Site | None) -> "Region":
        return cls(device, dtype, PolicyRef(autocast_name(device, dtype), site))

    @classmethod
    def named(cls, policy: PolicyRef) -> "Region | None":
        """The region of a mode of the project, unless that is a cast."""
        kinds = product(("cuda", "cpu"), HALF)
        return next((cls(*k, policy) for k in kinds if autocast_name(*k) == policy.name), None)

    @property
    def half(self) -> Tensor:
        return Tensor(self.dtype, self.policy)


@dataclass(eq=False)
class HalfWork(Event):
    """Something is computed in a region while gradients are recorded."""

    region: Region


@dataclass(eq=False)
class ScalerEvent(Event):
    """A step of the protocol. Without a `scaler`, none that is enabled takes part in it."""

    scaler: Unknown | None = None


class ScalerMade(ScalerEvent): ...


class Scaled(ScalerEvent): ...


class Updated(ScalerEvent): ...


@dataclass(eq=False)
class ScalerUsed(ScalerEvent):
    """Another `method` is called. Without one, it goes out of sight."""

    method: str = ""


@dataclass(eq=False)
class Backward(ScalerEvent):
    """A `manual` loss may have been scaled by hand, or by code out of sight.

    If a library owns the scaler, it has a method that unscales and `clips_with` it.
    """

    manual: bool = False
    clips_with: str = ""


@dataclass(eq=False)
class OptimizerEvent(ScalerEvent):
    """The optimizer is any of `optimizers`. `made` is where, if it was seen being made."""

    optimizers: frozenset[Unknown] = frozenset()
    owners: Owners = None
    made: tuple[Iteration, ...] | None = None

    def is_same(self, other: "OptimizerEvent") -> bool:
        return not self.optimizers.isdisjoint(other.optimizers)

    def may_be_same(self, other: "OptimizerEvent") -> bool:
        return self.made is None or other.made is None or self.is_same(other)


class Unscaled(OptimizerEvent): ...


class Cleared(OptimizerEvent):
    """`zero_grad`."""


@dataclass(eq=False)
class Saved(OptimizerEvent):
    """The optimizer's state, which is taken at the site, is `written` to a checkpoint."""

    written: Site | None = None


class HalfWeights(NamedTuple):
    """A cast has given all of an optimizer's parameters this dtype, on `every_path` or on some.

    `optimizer` is where one was made that is known to update them as they are, by `step_size`.
    """

    dtype: str
    cast: Site
    every_path: bool
    optimizer: Site | None = None
    step_size: float | None = None


@dataclass(eq=False)
class Stepped(OptimizerEvent):
    """It happens inside the `regions`."""

    halved: list[HalfWeights] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)


class Recast(Event):
    """The data of single parameters is replaced, perhaps by another dtype."""


@dataclass(eq=False)
class Accumulated(Event):
    """Something is added to a total that is held in this half dtype."""

    dtype: str
    policy: PolicyRef


@dataclass(eq=False)
class Measured(Event):
    """Gradients are clipped, or their size is taken."""

    owners: Owners
    clips: bool


class GradientRead(Event):
    """A `grad` is read."""


class CacheCleared(Event): ...


class Delegated(Event):
    """A library is called that sees to the loss scale itself."""


@dataclass(eq=False)
class Forward(Event):
    """A module or a loss function is called, from outside any module."""

    is_loss: bool
    region: Region | None
