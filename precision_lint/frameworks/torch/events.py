"""What only a PyTorch program does. The steps of training are in `training.events`."""

from dataclasses import dataclass

from precision_lint.interpreter.events import Event, Observation
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.training.events import Delegated, Region
from precision_lint.workspace.modules import Site


@dataclass(eq=False)
class Forward(Event):
    """A module or a loss function is called, from outside any module."""

    is_loss: bool
    region: Region | None


@dataclass(eq=False)
class ApexCall(Delegated):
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
    policy: PolicyRef
    plain: bool


@dataclass(frozen=True)
class BackwardClash(Observation):
    """In the `backward` of the `Function` at the site, an `operation` gets two dtypes."""

    operation: Site
    policy: PolicyRef
