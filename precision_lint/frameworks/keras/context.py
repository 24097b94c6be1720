"""What Keras has in force while a program runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from precision_lint.frameworks.keras.objects import Layer, Policy, Tape
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.values import NONE, Value, const
from precision_lint.tensors.dtypes import InForce
from precision_lint.tensors.scaling import Call
from precision_lint.workspace.modules import Site

_Call = TypeVar("_Call", bound=Call)

_WITH_POLICIES = frozenset({"policy", "policies", "settings"})
HALF_LAYER, HALF_WORK = "a half layer is made", "half work is done"


class Context:
    def __init__(self, vm: Machine) -> None:
        self.vm = vm
        self.origins: dict[str, InForce] = {}
        """For each policy's name, where it was last set."""

    def attribute_policies(self) -> None:
        """Tensors know their policy by name alone. Say, in what was seen so far, who set it."""
        recording = self.vm.recording
        seen = list(recording.observations) if recording.kind == "entry" else []
        for old in seen:
            named = {k: self.attributed(v) for k, v in vars(old).items() if k in _WITH_POLICIES}
            if named and (new := replace(old, **named)) != old:
                del recording.observations[old]
                recording.observations[new] = None

    def attributed(self, field: Any) -> Any:
        if not isinstance(field, InForce):
            return tuple(map(self.attributed, field))
        if field.site or field.loader:
            return field
        # A layer that is given the compute dtype has a policy of that name.
        return self.origins.get(field.name) or self.origins.get(
            f"mixed_{field.name}", field
        )._replace(name=field.name)

    @property
    def policy(self) -> Value:
        return self.vm.setting("policy")

    @policy.setter
    def policy(self, value: Value) -> None:
        self.vm.set("policy", value)

    @property
    def floatx(self) -> Value:
        return self.vm.settings["floatx"]

    @property
    def inside(self) -> bool:
        """Whether a layer is being called."""
        return self.vm.settings["inside"].literal() is True

    @contextmanager
    def within_a_layer(self) -> Iterator[None]:
        settings = self.vm.settings
        outer, settings["inside"] = settings["inside"], const(True)
        try:
            yield
        finally:
            settings["inside"] = outer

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
