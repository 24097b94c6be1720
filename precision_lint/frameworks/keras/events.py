"""What happens in a Keras program. The steps of loss scaling are in `tensors.scaling`."""

from dataclasses import dataclass

from precision_lint.interpreter.events import Event, Observation
from precision_lint.interpreter.values import EMPTY, Condition, Value
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.tensors.scaling import Call, OptimizerCall
from precision_lint.tensors.tensor import Producer
from precision_lint.workspace.modules import Site


class PolicyMade(Call): ...


class OwnPolicyMade(Call):
    """A class of the project calls `Policy.__init__`."""


class PolicySet(Call): ...


class PolicyScoped(Call): ...


class FloatxSet(Call): ...


class SessionCleared(Call): ...


class StrategyMade(Call):
    kind = ""


class RewriteOption(Call):
    """`set_experimental_options`, which switches the graph rewrite `on` under these conditions."""

    on: tuple[Condition, ...] = ()


class RewriteEnabled(OptimizerCall): ...


class RewriteDisabled(Call): ...


class ScaleMade(Call): ...


class OptimizerMade(Call): ...


class OptimizerConfigured(OptimizerMade):
    """One is made from a dictionary, whose `config` gives the arguments."""


class OwnOptimizerMade(Call):
    """A class of the project that derives from `api` is instantiated."""


class WrapperMade(OptimizerCall):
    legacy_arguments = False


class OwnWrapperMade(WrapperMade):
    """A class of the project that derives from the wrapper is instantiated."""


class WrapperTest(OptimizerCall):
    """`isinstance(optimizer, LossScaleOptimizer)`."""


class MethodTest(Call):
    """`hasattr`, for a scaling method of Keras 2."""


class Minimized(OptimizerCall): ...


class Compiled(OptimizerCall):
    """Its `result` is the optimizer that the model ends up with."""

    policies = EMPTY
    """Those under which the model was made."""
    third_is_metrics = False


class Fitted(Call): ...


class ModelRun(Call): ...


class ModelLoaded(Call): ...


class RunEnded(Call): ...


class LayerMade(Event):
    """One stands for all the layers that a summarised call makes under the same policy."""

    is_repeatable = True

    def __init__(self, policy: Value, computes: bool) -> None:
        self.policy = policy
        self.computes = computes
        """False for a model that only holds other layers."""


class Access(Event):
    """An attribute that differs between versions is read or stored, on a policy or an optimizer."""

    def __init__(self, name: str, receiver: Value, scalers: Value, stored: bool) -> None:
        self.name = name
        self.receiver = receiver
        self.scalers = scalers
        self.stored = stored


@dataclass(frozen=True)
class OddPolicyName(Observation):
    """A policy is given as a literal that some Keras rejects. `call` is where."""

    name: object
    call: Site
    live: bool
    even_if_disabled = True


@dataclass(frozen=True)
class LayersMade(Observation):
    """A module takes layers from this Keras, such as `tensorflow.keras`, under a policy or none."""

    root: str
    governed: bool
    even_if_disabled = True


@dataclass(frozen=True)
class ModelMade(Observation):
    policies: tuple[PolicyRef, ...]
    even_if_disabled = True


@dataclass(frozen=True)
class Output(Observation):
    """A model ends in what a producer computed. It is `used` if it is compiled, trained or run."""

    producer: Producer
    policy: PolicyRef
    used: bool


@dataclass(frozen=True)
class Scored(Observation):
    """A model that is compiled here with one of Keras's losses ends in a producer.

    `call` is its method of that name, if the project wrote one.
    """

    producer: Producer
    policy: PolicyRef
    call: Site | None


class RegressionOutput(Scored): ...


class LogitsOutput(Scored): ...


@dataclass(frozen=True)
class EndsIn(Observation):
    """A model ends in what is computed at `output`. The program has `called` it, or Keras."""

    output: Site
    policy: PolicyRef
    called: bool


@dataclass(frozen=True)
class Traced(Observation):
    """A function is made a `tf.function`, which is `signed` if it has an `input_signature`."""

    signed: bool
    even_if_disabled = True


class Remark(Observation):
    even_if_disabled = True


class PrivateDtypeRead(Remark):
    """`layer._compute_dtype`."""


class ExperimentalAutocast(Remark):
    """`add_weight(experimental_autocast=...)`."""


class Saved(Remark):
    """A model is saved whole, with its optimizer."""


class AllReduced(Remark): ...


class SettingRead(Remark):
    """`lr` or `learning_rate` is an attribute of something that is known to be no optimizer."""


@dataclass(frozen=True)
class LayersTaken(Observation):
    """Layers are looked up in the `model`, by name or by position."""

    model: Site
