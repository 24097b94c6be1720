"""What Keras has in force while a program runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from precision_lint.frameworks.keras.objects import Layer, Policy, Shape, Tape
from precision_lint.interpreter.events import Requested
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.semantics import Functions
from precision_lint.interpreter.values import NONE, Value, const, one
from precision_lint.tensors.dtypes import PolicyRef, attributed
from precision_lint.tensors.scaling import Call
from precision_lint.tensors.semantics import TensorSemantics
from precision_lint.tensors.tensor import Tensor, Variable
from precision_lint.workspace.modules import Site

_Call = TypeVar("_Call", bound=Call)

HALF_LAYER, HALF_WORK = "a half layer is made", "half work is done"
NO_POLICY = Reason(Why.UNMODELLED, None, "a layer that no known policy reaches")
_WEIGHT = Tensor(origin=Reason(Why.UNMODELLED, None, "a weight, which Keras casts inside `call`"))


def computed(policy: object, tensor: Tensor) -> Tensor:
    """The tensor in the compute dtype of a policy."""
    dtype = policy.compute_dtype if isinstance(policy, Policy) else None
    if isinstance(policy, Policy) and dtype is not None:
        return tensor._replace(dtype=dtype, policy=policy.anonymous)
    return tensor._replace(dtype=None, policy=None, origin=NO_POLICY)


class Context(TensorSemantics):
    def __init__(self, vm: Machine) -> None:
        super().__init__(vm)
        self.origins: dict[str, PolicyRef] = {}
        """For each policy's name, where it was last set."""

    def attribute_policies(self) -> None:
        """Tensors know their policy by name alone. Say, in what was seen so far, who set it."""
        recording = self.vm.recording
        if recording.kind != "entry":
            return
        seen, origins = list(recording.observations), tuple(self.origins.values())
        recording.observations.clear()
        for each in seen:
            if type(each) is Requested and not each.settings:
                each = replace(each, settings=origins)
            recording.observations[attributed(each, self.origins)] = None

    @property
    def policy(self) -> Value:
        return self.vm.setting("policy")

    @policy.setter
    def policy(self, value: Value) -> None:
        self.vm.set("policy", value)

    @property
    def floatx(self) -> Value:
        return self.vm.settings["floatx"]

    @contextmanager
    def within_a_layer(self) -> Iterator[None]:
        settings = self.vm.settings
        outer, settings["inside"] = settings["inside"], const(True)
        try:
            yield
        finally:
            settings["inside"] = outer

    @contextmanager
    def casting_for(self, layer: Layer, *, building: bool = False) -> Iterator[None]:
        """In a layer's `call`, weights are read in its compute dtype. In `build`, that varies."""
        settings = self.vm.settings
        known = not building and (layer.autocast or layer.site.module.target == "keras2")
        dtypes = layer.policy.map(lambda policy: one(computed(policy, Tensor())))
        outer, settings["casting"] = settings["casting"], dtypes if known else NONE
        try:
            yield
        finally:
            settings["casting"] = outer

    def read(self, value: Value) -> Value:
        """Variables, as the tensors that an operation gets. Outside `call` that is known only for a
        script, since a function with no caller in sight may still be called from there.
        """

        def tensor(item: object) -> Value:
            if isinstance(item, Shape) and item.is_tensor:
                return one(Tensor("int32"))
            if not isinstance(item, Variable):
                return one(item)
            casting = self.vm.settings["casting"]
            if item.autocast and casting.has(Tensor):
                return casting
            is_script = self.vm.recording.kind == "entry" and self.vm.run.function is None
            is_as_stored = not item.autocast or (is_script and not self.vm.is_in_layer)
            return one(item.tensor if is_as_stored else _WEIGHT)

        return value.map(tensor).given(self.vm.state.path) if value.has(Variable, Shape) else value

    def layer_dtype(self, dtype: str) -> str:
        frame = self.vm.frame
        assert frame is not None and frame.function is not None
        own = frame.cells.get("self") or frame.function.captured().get("self") or NONE
        policies = (p for layer in own.of(Layer) for p in layer.policy.of(Policy))
        return "self.compute_dtype" if any(p.compute_dtype == dtype for p in policies) else ""

    @property
    def is_recording(self) -> bool:
        return bool(self.tapes)

    @property
    def tapes(self) -> list[Tape]:
        """Those that are recording, the innermost first."""
        found = self.vm.settings.get("_tape", NONE).of(Tape)[:1]
        while found and (outer := found[-1].outer) and outer not in found:
            found.append(outer)
        return found

    def record(self, event: _Call, site: Site) -> _Call:
        self.vm.record(event, site).policy = self.policy
        return event

    def note_half_work(self, site: Site) -> None:
        """Something runs that may compute in half precision."""
        if self.vm.recording.kind == "summary" or self.tapes:
            self.vm.note(HALF_WORK, HALF_WORK, site)

    def may_be_half(self, layer: Layer | None) -> bool:
        """It also counts if some layer has been given a half policy of its own."""
        vm = self.vm
        if not vm.checks_dtypes:
            return False
        if (
            vm.watched
            or vm.settings["half"].literal() is not False
            or HALF_LAYER in vm.recording.notes
        ):
            return True
        return any(
            p.is_half
            for value in (layer.policy if layer else NONE, self.policy)
            for p in value.of(Policy)
        )


FUNCTIONS = Functions[Context]()
