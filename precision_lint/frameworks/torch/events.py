"""What a training loop does, in order. Objects appear as their `identity`."""

from dataclasses import dataclass, field

from precision_lint.frameworks.torch.objects import Owners, Region
from precision_lint.interpreter.events import Event, Observation, Turn
from precision_lint.interpreter.values import Unknown
from precision_lint.tensors.dtypes import InForce
from precision_lint.workspace.modules import Site


@dataclass(eq=False)
class Worked(Event):
    """Something is computed in a region while gradients are recorded."""

    region: Region


@dataclass(eq=False)
class Forward(Event):
    """A module or a loss function is called, from outside any module."""

    is_loss: bool
    region: Region | None


@dataclass(eq=False)
class Move(Event):
    """A step of the protocol. Without a `scaler`, none that is enabled takes part in it."""

    scaler: Unknown | None = None


class ScalerMade(Move): ...


class Scaled(Move): ...


class Updated(Move): ...


@dataclass(eq=False)
class ScalerUsed(Move):
    """Another `method` is called. Without one, it goes out of sight."""

    method: str = ""


@dataclass(eq=False)
class Backward(Move):
    """A `manual` loss may have been scaled by hand, or by code out of sight."""

    manual: bool = False


@dataclass(eq=False)
class OptimizerMove(Move):
    """The optimizer is any of `optimizers`. `made` is where, if it was seen being made."""

    optimizers: frozenset[Unknown] = frozenset()
    owners: Owners = None
    made: tuple[Turn, ...] | None = None

    def is_same(self, other: "OptimizerMove") -> bool:
        return not self.optimizers.isdisjoint(other.optimizers)

    def may_be_same(self, other: "OptimizerMove") -> bool:
        return self.made is None or other.made is None or self.is_same(other)


class Unscaled(OptimizerMove): ...


class Cleared(OptimizerMove):
    """`zero_grad`."""


@dataclass(eq=False)
class Saved(OptimizerMove):
    """The optimizer's state, which is taken at the site, is `written` to a checkpoint."""

    written: Site | None = None


@dataclass(eq=False)
class Stepped(OptimizerMove):
    """`halved` is where all its parameters became float16. It happens inside the `regions`."""

    halved: Site | None = None
    regions: list[Region] = field(default_factory=list)


@dataclass(eq=False)
class Measured(Event):
    """Gradients are clipped, or their size is taken."""

    owners: Owners
    clips: bool


class Touched(Event):
    """A `grad` is read."""


class CacheCleared(Event): ...


@dataclass(eq=False)
class ApexCall(Event):
    name: str
    level: object = None
    """For `initialize`, its `opt_level` if that is known."""


@dataclass(frozen=True)
class Named(Observation):
    """A function of this name is called through a module that a variable holds."""

    name: str
    even_if_disabled = True


class DefaultDtype(Observation):
    """The region at the site may be given None for its dtype."""


@dataclass(frozen=True)
class Banned(Observation):
    """A function that CUDA's autocast refuses to run. A `plain` module has no arguments."""

    function: str
    policy: InForce
    plain: bool


@dataclass(frozen=True)
class BackwardClash(Observation):
    """In the `backward` of the `Function` at the site, an `operation` gets two dtypes."""

    operation: Site
    policy: InForce
