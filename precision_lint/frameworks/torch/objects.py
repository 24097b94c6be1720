"""PyTorch's objects, as the interpreter holds them."""

from enum import Enum
from typing import NamedTuple

from precision_lint.frameworks.torch.libraries import Library
from precision_lint.interpreter.events import Iteration
from precision_lint.interpreter.objects import Class, Instance
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import Cells, Unknown, Value
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.training.events import Region
from precision_lint.workspace.modules import Site

WEIGHT = Reason(Why.UNMODELLED, None, "a module's parameters and buffers")
LENT_WEIGHT = WEIGHT._replace(detail="the parameters of a module that was given to outside code")
GIVEN = Reason(Why.ARGUMENT, None, "the first input of a module, whose caller made it float32")


def cast_name(dtype: str) -> str:
    return f"{dtype} cast"


UNSURE = Region("", None, PolicyRef("autocast"))
"""Autocast may be on or off, since a caller or a context manager is out of sight."""


class Autocast(Instance):
    """A context manager. Its cells are its arguments."""

    described_by = ("site",)

    def __init__(self, cells: Cells, site: Site) -> None:
        self.cells, self.site = cells, site


class GradMode(NamedTuple):
    """`no_grad` and its kin."""

    enabled: bool | None


class Module(Instance):
    """`kind` is the name of the class in `torch.nn` that it is or derives from."""

    described_by = ("cls", "kind", "pending")
    WEIGHTS, PARTS, FROZEN, WEIGHTLESS = " weights", " parts", " frozen", " weightless"
    MASTERED = " mastered"
    """Whether float32 copies of its weights may be kept elsewhere."""
    REGION = " region"
    """The autocast that a library has wrapped its `forward` in."""
    SHARDED = " sharded"
    """FSDP's dtype for its weights and inputs, as a region."""

    def __init__(self, cells: Cells, kind: str, cls: Class | None = None) -> None:
        self.cells, self.kind, self.cls = cells, kind, cls


class Parameters(Instance):
    """All those of the module in its cells."""


class Optimizer(Instance):
    """One that is `plain` keeps no master weights, and does not make up for rounding."""

    described_by = None
    plain = False
    step_size: float | None = None
    """About how far each weight moves in a step, if the learning rate says so."""

    def __init__(self, cells: Cells, site: Site, iterations: tuple[Iteration, ...]) -> None:
        self.cells, self.site, self.iterations = cells, site, iterations


class Trainer(Instance):
    """An `Accelerator`, a `Fabric`, a `Trainer`, or the arguments of one.

    Each possibility of its `precision` is a `Precision`, or else says that there is none.
    """

    described_by = None

    def __init__(self, cells: Cells, library: Library | None, precision: Value, site: Site) -> None:
        self.cells, self.library, self.precision, self.site = cells, library, precision, site


class ShardingPolicy(NamedTuple):
    """FSDP's `MixedPrecision`."""

    dtype: Value
    site: Site


class Scaler(Instance):
    described_by = None


class Saving(Instance):
    """The `ctx` of a custom `Function`."""


class State(NamedTuple):
    """What an optimizer's `state_dict` gave at a site."""

    optimizer: Unknown
    site: Site


class Limits(NamedTuple):
    """What `finfo` gives for a dtype that is written out, or else for one that is read."""

    dtype: str | None


class Part(Enum):
    SHAPE = "shape"
    SOME_AXES = "a slice of it"
    SWITCHED_OFF = "a region whose flag is off"
    """A half tensor that seems to be here was made while it was on, on a path that was merged."""


def identity(item: Unknown) -> Unknown:
    """Stands for an object in the facts, without what it holds."""
    return item.derive("identity")
