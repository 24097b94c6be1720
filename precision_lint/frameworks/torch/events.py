"""What only a PyTorch program does. The steps of training are in `training.events`."""

from dataclasses import dataclass

from precision_lint.interpreter.events import Observation
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.training.events import Delegated
from precision_lint.workspace.modules import Site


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


@dataclass(frozen=True)
class FlattenedTogether(Observation):
    """FSDP is to make one tensor of float32 weights and of those in this half dtype."""

    dtype: str
    policy: PolicyRef
