"""The Keras objects that the analysis follows."""

from __future__ import annotations

from functools import cached_property
from typing import Literal, NamedTuple

from precision_lint.frameworks.keras import vocabulary
from precision_lint.frameworks.keras.events import SessionCleared
from precision_lint.interpreter.objects import Args, Class, Instance
from precision_lint.interpreter.values import ALWAYS, EMPTY, NONE, Cells, Condition, Unknown, Value
from precision_lint.tensors.dtypes import HALF, PolicyRef
from precision_lint.tensors.scaling import Call
from precision_lint.tensors.tensor import Tensor
from precision_lint.workspace.modules import Site


class Policy(Instance):
    """A policy, whose `name` is None when it is not known. Setting one makes a copy."""

    described_by = ("name", "default")
    default = False
    inherited = False
    """Whether it is what a run began with: assumed, or that of a caller out of sight."""
    made: Call | None = None
    set_by: Call | None = None
    cleared_by: tuple[SessionCleared, ...] = ()
    legacy = False
    scale: Value | None = None
    """The `loss_scale` argument, if one was given."""
    carries_scale = False
    """Whether the program has stored a `loss_scale` on it."""

    def __init__(self, cells: Cells, name: str | None, site: Site | None = None) -> None:
        self.cells, self.name = cells, name
        self.origin = PolicyRef(name or "", site)

    @cached_property
    def origin(self) -> PolicyRef:
        """Where it was set. A summary is not told, so that it serves whoever set the same."""
        return self.anonymous

    @property
    def anonymous(self) -> PolicyRef:
        return PolicyRef(self.name or "")

    @property
    def compute_dtype(self) -> str | None:
        return vocabulary.compute_dtype(self.name)

    @property
    def is_half(self) -> bool:
        return vocabulary.compute_dtype(self.name) in HALF

    @property
    def is_mixed(self) -> bool:
        return self.is_half and self.name not in HALF

    def restated(self, set_by: Call, cleared_by: tuple[SessionCleared, ...] = ()) -> Policy:
        made = object.__new__(Policy)
        vars(made).update(vars(self), set_by=set_by, cleared_by=cleared_by)
        made.origin = PolicyRef(self.name or "", set_by.site)
        return made


class LossScale(Instance):
    """A `DynamicLossScale`, a `FixedLossScale`, or an instance of a subclass."""

    described_by = None

    def __init__(self, cells: Cells, kind: str, site: Site, cls: Class | None = None) -> None:
        super().__init__(cells, cls)
        self.kind = kind
        self.site = site
        self.args = Args()
        self.read = False
        """Whether the program calls it for the current scale."""


ScaleKind = Literal["none", "dynamic", "fixed", "either", "factor"]
"""`either` is a wrapper whose kind is chosen at run time, and `factor` is `loss_scale_factor`."""


class Optimizer(Instance):
    described_by = None

    def __init__(
        self, cells: Cells, scaling: ScaleKind, made: Call | None, cls: Class | None = None
    ) -> None:
        super().__init__(cells, cls)
        self.scaling: ScaleKind = scaling
        self.made = made
        self.inner = EMPTY
        self.args = Args()
        """What a wrapper of the project's own class gave to its base."""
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

    described_by = (
        *("cls", "kind", "site", "policy", "activation", "inner", "outputs", "width", "obstacle"),
        *("autocast", "built", "applied", "nested", "used", "pending"),
    )
    activation = inner = NONE
    """`inner` is the layer or function that it wraps."""
    outputs: Value | None = None
    width: object = None
    """Its units, about how many ids an embedding has, or whether a wrapper takes or gives more."""
    obstacle = ""
    autocast = True
    built = applied = False
    nested = False
    """Whether it is a part of another model."""
    used = False
    """Whether it is compiled, trained or run as a model in its own right."""
    trained = False
    condition: Condition = ALWAYS

    def __init__(self, cells: Cells, kind: str, site: Site, policy: Value) -> None:
        self.cells, self.kind, self.site, self.policy = cells, kind, site, policy

    @property
    def is_model(self) -> bool:
        return self.kind in vocabulary.MODELS or self.kind == "application"


class Schedule(Instance):
    """A schedule for the learning rate."""


class Tape(Instance):
    described_by = None
    outer: Tape | None = None
    incomplete = False
    """Whether code out of sight may have scaled the loss."""
    saw_half = False


class Shape(NamedTuple):
    """The shape of a tensor, which may be a tensor itself."""

    is_tensor: bool = False


class Spec(NamedTuple):
    """A `TensorSpec`."""

    tensor: Tensor


class Activation(Unknown):
    """One of Keras's activations, chosen at run time."""


class Draws(Instance):
    """A `tf.random.Generator`."""


class TensorArray(Instance):
    """It holds its `element`."""


class Dataset(Instance):
    """It holds its `element`."""


class Loss(Instance):
    """An instance of one of Keras's classes of loss. A `regression` is `MeanSquaredError` or the
    like, and a cross-entropy may take `logits`.
    """

    described_by = ("regression", "logits")
    regression = logits = False


class PolicyScope(NamedTuple):
    policy: Value
