"""The Keras objects that the analysis follows."""

from __future__ import annotations

from copy import copy
from typing import Literal, NamedTuple

from precision_lint.analysis.facts import Call
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Args, Class, Instance
from precision_lint.analysis.state import Cells
from precision_lint.analysis.values import ALWAYS, EMPTY, Condition, Unknown, Value
from precision_lint.keras import vocabulary


class Policy(Instance):
    """A policy, whose `name` is None when it is not known.

    Setting one makes a copy that remembers where it was set; `source` is the original.
    """

    def __init__(self, cells: Cells, name: str | None, cls: Class | None = None) -> None:
        super().__init__(cells, cls)
        self.name = name
        self.source = self
        self.made: Call | None = None
        self.legacy = False
        self.scale: Value | None = None
        """The `loss_scale` argument, if one was given."""
        self.set_by: Call | None = None
        self.cleared_by: tuple[Call, ...] = ()
        self.default = False
        self.used = False

    @property
    def compute_dtype(self) -> str | None:
        return vocabulary.compute_dtype(self.name)

    @property
    def is_half(self) -> bool:
        return self.compute_dtype in vocabulary.HALF

    @property
    def is_mixed(self) -> bool:
        return self.is_half and self.name not in vocabulary.HALF

    @property
    def site(self) -> Site | None:
        call = self.set_by or self.made
        return call.site if call else None

    def restated(self, set_by: Call | None, cleared_by: tuple[Call, ...] = ()) -> Policy:
        made = copy(self)
        made.set_by, made.cleared_by = set_by, cleared_by
        return made


class LossScale(Instance):
    """A `DynamicLossScale`, a `FixedLossScale`, or an instance of a subclass."""

    def __init__(self, cells: Cells, kind: str, site: Site, cls: Class | None = None) -> None:
        super().__init__(cells, cls)
        self.kind = kind
        self.site = site
        self.args = Args()
        self.read = False
        """Whether the program calls it for the current scale."""


Scaling = Literal["none", "dynamic", "fixed", "either", "factor"]
"""`either` is a wrapper whose kind is chosen at run time, and `factor` is `loss_scale_factor`."""


class Optimizer(Instance):
    def __init__(
        self, cells: Cells, scaling: Scaling, made: Call | None, cls: Class | None = None
    ) -> None:
        super().__init__(cells, cls)
        self.scaling: Scaling = scaling
        self.made = made
        self.source: object = self
        self.inner = EMPTY
        self.assumed = False
        """Whether `compile` makes this wrapper only if a policy of unknown name calls for it."""

    @property
    def is_wrapper(self) -> bool:
        return self.scaling not in ("none", "factor")

    @property
    def may_be_fixed(self) -> bool:
        return self.scaling in ("fixed", "either", "factor")


class Layer(Instance):
    """A layer or model. `kind` is the name of its Keras class, or of its nearest Keras base."""

    def __init__(self, cells: Cells, kind: str, site: Site, cls: Class | None = None) -> None:
        super().__init__(cells, cls)
        self.kind = kind
        self.site = site
        self.args = Args()
        self.policy = EMPTY
        self.condition: Condition = ALWAYS
        self.order = 0
        self.outputs: Value | None = None
        self.called = False
        self.built = False
        self.nested = False
        """Whether it is a part of another model."""
        self.used = False
        """Whether it is compiled, trained or run as a model in its own right."""
        self.trained = False
        self.feeds = False
        """Whether its output goes on into a layer that computes."""

    @property
    def is_model(self) -> bool:
        return self.kind in vocabulary.MODELS or self.kind == "application"


class RegressionLoss(Instance):
    """An instance of a loss class such as `MeanSquaredError`."""


class Tape(Instance):
    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self.closed = False
        self.murky = False
        """Whether code out of sight may have scaled the loss."""
        self.saw_half = False
        """Whether it may have recorded anything in half precision."""


class DType(NamedTuple):
    """A dtype that is read from a policy or a tensor, and not written out."""

    name: str
    policy: Policy | None
    after: tuple[Head, ...] = ()


class Head:
    """A softmax or sigmoid that is computed in half precision."""

    def __init__(self, activation: str, site: Site, policy: Policy, layer: Layer | None) -> None:
        self.activation = activation
        self.site = site
        self.policy = policy
        self.layer = layer
        self.function = ""
        self.symbolic = False
        self.weighs = False
        """Whether it weighs other activations, as attention and gates do."""
        self.consumers: list[Site] = []
        """Where it meets a tensor that would stay in half precision."""
        self.strangers: list[Site] = []
        """Where it meets something whose dtype is not known."""


class Float32(NamedTuple):
    """Where a tensor became float32 whatever the policy."""

    site: Site
    how: Literal["cast", "upcast", "argument", "default"]
    function: str


class Flow(NamedTuple):
    """How often a loss or gradient has been multiplied by the loss scale.

    `manual` means that it went through arithmetic or code that may have scaled it some other way.
    """

    kind: Literal["loss", "gradient", "scale"]
    power: int = 0
    manual: bool = False
    native: bool = False
    """Whether the methods of Keras 3 scaled it."""
    scaled: Call | None = None
    taken: Call | None = None
    unscaled: Call | None = None
    touched: bool = False
    """Whether anything has been computed from it since it was taken or unscaled."""
    measured: tuple[Call, ...] = ()


class Traits(NamedTuple):
    """What is known of a tensor. `policy` is set if the dtype follows from one."""

    dtype: str | None = None
    policy: Policy | None = None
    float32: Float32 | None = None
    heads: tuple[Head, ...] = ()
    after: tuple[Head, ...] = ()
    layer: Layer | None = None
    flow: Flow | None = None
    symbolic: bool = False
    counts_to: float | None = None
    """For positions and counters, the largest value, which is infinite if it is not known."""
    extreme: tuple[float, Site] | None = None
    """A constant outside the range of float16 that it was made from or multiplied by."""
    bounded: bool = False
    """Whether its sum is small whatever its size, as that of a softmax is."""
    clashed: bool = False
    """Whether it comes from an operation that raises, so that its dtype depends on the repair."""

    @property
    def is_half(self) -> bool:
        return self.dtype in vocabulary.HALF and self.policy is not None


class Tensor(Unknown):
    def __init__(self, traits: Traits) -> None:
        self.traits = traits


PLAIN = Traits()


def traits_of(item: object) -> Traits:
    return item.traits if isinstance(item, Tensor) else PLAIN
