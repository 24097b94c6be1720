"""What is worth noting when an operation is applied."""

from dataclasses import dataclass

from precision_lint.interpreter.events import Observation
from precision_lint.tensors.dtypes import InForce, Written
from precision_lint.tensors.tensor import Producer, Tensor
from precision_lint.workspace.modules import Site


@dataclass(frozen=True)
class Mismatch(Observation):
    """The `operand` is float32 whatever the policy, and the `other` is half precision.

    Either is None if it is not written at the operation.
    """

    operand: Site | None
    other: Site | None
    source: Written
    float32: Tensor
    half: Tensor
    policy: InForce
    promotes: bool


@dataclass(frozen=True)
class Unrepresentable(Observation):
    """The `operation`, of this name, converts to float16 a number that it cannot hold."""

    number: float
    operation: Site
    name: str
    policy: InForce

    @property
    def shown(self) -> str:
        mantissa, _, exponent = f"{self.number:.4g}".partition("e")
        return f"{mantissa}e{int(exponent)}" if exponent else mantissa


@dataclass(frozen=True)
class WideReduction(Observation):
    """A sum over everything, or over `several` axes, runs in float16."""

    name: str
    several: bool
    policy: InForce


@dataclass(frozen=True)
class RoundedPositions(Observation):
    """Whole numbers go into a dtype that cannot tell them all apart."""

    dtype: str
    policy: InForce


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
