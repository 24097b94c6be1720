"""What is worth noting when an operation is applied."""

from dataclasses import dataclass

from precision_lint.interpreter.events import Observation
from precision_lint.tensors.dtypes import ExplicitDtype, PolicyRef
from precision_lint.tensors.tensor import Producer, Tensor
from precision_lint.workspace.modules import Site


@dataclass(frozen=True)
class Mismatch(Observation):
    """The operation of this `name` gets a `stray` tensor beside one whose dtype should `lead`.

    `operand` and `other` are where those two are written, if they are. `spellings` are
    expressions for the lead's dtype that hold here, the best first.
    """

    operand: Site | None
    other: Site | None
    source: ExplicitDtype
    stray: Tensor
    lead: Tensor
    policy: PolicyRef
    promotes: bool
    name: str
    spellings: tuple[str, ...]
    inside: bool
    """Whether a layer is being called, and not a loss or a training step."""
    may_agree: bool
    """Whether the stray operand is half on another path, on which the program works."""


@dataclass(frozen=True)
class Unexpected(Observation):
    """A `consumer` takes only the `wanted` dtype. The site is what it `got`, if `written`."""

    consumer: str
    got: Tensor
    wanted: str
    dtype_expr: str
    policy: PolicyRef
    written: bool


@dataclass(frozen=True)
class Promotion(Observation):
    """The float32 `operand`, which is made at `source`, widens activations of this half dtype."""

    operand: Site | None
    source: Site
    dtype: str
    dtype_expr: str
    policy: PolicyRef
    fits: bool
    """Whether the operand's values are not known to need float32."""


@dataclass(frozen=True)
class IdleCast(Observation):
    """This cast is to the dtype of a parameter that was itself cast up, at `source`."""

    source: Site
    policy: PolicyRef


@dataclass(frozen=True)
class PromotionUsed(Observation):
    """What the operation at `start` promoted is `returned` here, or else needed in half."""

    start: Site
    returned: bool


@dataclass(frozen=True)
class Refused(Observation):
    """A `function` does not take or make this half dtype, on a CPU or anywhere.

    `operands` are its float arguments, or empty if some are not written. It `gives` a result in
    their dtype, written `dtype_expr`. For a model, that is `copy` if Keras can clone it.
    """

    function: str
    dtype: str
    policy: PolicyRef
    cpu_only: bool = False
    operands: tuple[Site, ...] = ()
    gives: str = ""
    dtype_expr: str = ""
    by_length: bool = False
    """Whether it works after all on a GPU, if each length is a power of two."""


@dataclass(frozen=True)
class TaintStep(Observation):
    """What comes from a fault at `start` goes through the operation of this name.

    `halves` are its other operands in half precision. If it `ends` the need for float32, its result
    may go back to `dtype_expr`. It may meet a tensor that is `fixed` at float32.
    """

    start: Site
    name: str
    halves: tuple[Site | None, ...]
    ends: bool
    dtype_expr: str
    fixed: bool


@dataclass(frozen=True)
class RangeHazard(Observation):
    """Half precision is too narrow for this operation's `operands`, which are `dtype_expr` so."""

    operands: tuple[Site | None, ...]
    dtype_expr: str
    policy: PolicyRef


class SquaresRooted(RangeHazard):
    """Squares go into a root, as in a norm."""


class LogOfProbability(RangeHazard): ...


class MasksAdded(RangeHazard): ...


class HeldAtLowest(RangeHazard):
    """What may be below the lowest number is raised to a bound."""


class ExtentsMultiplied(RangeHazard): ...


class LogarithmsPicked(RangeHazard):
    """Single log-probabilities are taken out of a bfloat16 `log_softmax`."""


@dataclass(frozen=True)
class SlowAverage(Observation):
    """Weights in a half dtype are moved towards others by this `share`, if that is known."""

    dtype: str
    share: float | None
    policy: PolicyRef


@dataclass(frozen=True)
class RoundedBuffer(Observation):
    """The buffer that is registered here is rounded, and then multiplies positions at `product`."""

    product: Site
    policy: PolicyRef


@dataclass(frozen=True)
class RoundedIds(Observation):
    """What comes from the site is in this half dtype by the time that a `lookup` gets it."""

    lookup: Site
    dtype: str
    policy: PolicyRef


@dataclass(frozen=True)
class Unrepresentable(Observation):
    """The `operation`, of this name, converts to float16 a number that it cannot hold."""

    number: float
    operation: Site
    name: str
    policy: PolicyRef
    start: Site
    """Where the arithmetic begins of which it is a part."""
    dtype_expr: str

    @property
    def shown(self) -> str:
        mantissa, _, exponent = f"{self.number:.4g}".partition("e")
        return f"{mantissa}e{int(exponent)}" if exponent else mantissa


@dataclass(frozen=True)
class WideReduction(Observation):
    """A sum over everything, or over `several` axes, runs in float16."""

    name: str
    several: bool
    policy: PolicyRef


@dataclass(frozen=True)
class RoundedPositions(Observation):
    """Whole numbers go into a half dtype, and may be `too_many` for it to tell apart."""

    dtype: str
    policy: PolicyRef
    too_many: bool


@dataclass(frozen=True)
class Use(Observation):
    """Something is done with what a producer computed."""

    producer: Producer


class Weighs(Use):
    """It weighs other activations, as attention and gates do."""


class Feeds(Use):
    """It goes on into a layer that computes."""


class MeetsHalf(Use):
    """It meets a tensor that would stay in half precision without it."""


class MeetsUnknown(Use):
    """It meets something whose dtype is not known."""
