"""Follows each inf, NaN and rounded id from the operation that makes it to where it does harm.

Many do none: a mask of -inf goes into a softmax, or `where` drops the NaN of its other arm.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from ..archive import Array
from ..bridge import HALF
from ..symptoms import Kind, Symptom
from . import values
from .stage import ProbeState, dtype_of, leaves, symptom
from .values import FLOAT16_MAX, MINUS_INFINITY, Marks

# An infinite divisor gives a finite result, and a wrong one. By operation, the divisor's position.
_DIVISOR = {"RealDiv": 1, "Div": 1, "DivNoNan": 1, "truediv": 1, "Rsqrt": 0, "Reciprocal": 0}
_DIVISOR.update(div=1, reciprocal=0)
_SINGULAR = (*_DIVISOR, "Log", "Pow", "SqrtGrad", "RsqrtGrad", "log", "pow", "rsqrt")
_MOVES = (
    *("Cast", "ConcatV2", "ExpandDims", "Floor", "GatherV2", "Identity", "Pack", "Reshape", "Rint"),
    *("Round", "Slice", "Split", "SplitV", "Squeeze", "StridedSlice", "Transpose", "Unpack"),
)


class Origin(NamedTuple):
    symptom: Symptom
    state: int
    backward: bool
    others: tuple[Origin, ...] = ()  # that began elsewhere, and have run into this one


class Flow:
    def __init__(self, stage: ProbeState) -> None:
        self._stage = stage
        self._origins: Marks[Origin] = Marks()
        self._rounded: Marks[Symptom] = Marks()

    def ran(self, op: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        stage = self._stage
        spot = stage.frame.spot
        given = stage.made.get(inputs[0]) if op == "Cast" and not spot.in_code else None
        place = given.place if given else spot.place  # A layer only casts its input.
        for output in outputs:
            if place:
                stage.mark(output, inputs, place)
            array = stage.array(output)
            if array is None:
                continue
            if state := values.state(array):
                self._origins.set(output, self._origin(op, inputs, output, state))
            else:
                self._origins.discard(output)  # It may have been changed in place.
                if op in _DIVISOR and len(inputs) > _DIVISOR[op]:
                    self._divided(op, inputs)
                elif op.startswith("MaxPool"):
                    self._pooled(inputs[0], output, array)
            if op in _MOVES and not stage.backward:
                self._move(op, inputs, output)

    def same(self, copy: Any, tensor: Any) -> None:
        """The copy stands for a tensor that is about to be changed in place."""
        if maker := self._stage.made.get(tensor):
            self._stage.made.set(copy, maker)
        if origin := self._origins.get(tensor):
            self._origins.set(copy, origin)

    def spread(self, whole: Any, part: Any) -> None:
        """The part has been written to, which may have spoilt the whole or repaired it."""
        if origin := self._origins.get(part):
            self._origins.set(whole, origin)
        elif self._origins.get(whole) and not values.state(self._stage.array(whole)):
            self._origins.discard(whole)

    def is_spoilt(self, tensor: Any) -> bool:
        return self._origins.get(tensor) is not None

    def forget(self, tensor: Any) -> None:
        self._origins.discard(tensor)

    def was_computed(self, tensor: Any) -> bool:
        """Whether an operation made it non-finite, unlike the `inf` that a search starts from."""
        origin = self._origins.get(tensor)
        return bool(origin and origin.symptom["kind"] != "given")

    def finished(self, op: str, result: Any) -> None:
        """An expression or layer has returned. What no operation was seen to make, it made."""
        stage = self._stage
        if new := [tensor for tensor in leaves(result) if stage.made.get(tensor) is None]:
            self.ran(op, leaves([value for _, value in stage.frame.arguments]), new)

    def matters(self, structure: Any, what: str) -> None:
        """These values are a result of the program."""
        stage = self._stage
        found = filter(None, map(self._origins.get, leaves(structure)))
        for origin in (each for first in found for each in (first, *first.others)):
            kind, clock = origin.symptom["kind"], origin.symptom["scene"]["clock"]
            if origin.backward:  # Whether this is a fault depends on the loss scale.
                if all(other["scene"]["clock"] != clock for other in stage.probe["backward"]):
                    stage.probe["backward"].append(origin.symptom)
            elif kind == "given" and (stage.probe["symptoms"] or stage.probe["backward"]):
                continue  # It follows from what is known.
            elif origin.state != MINUS_INFINITY or kind not in ("given", "cast"):  # else a mask
                self._report(origin, f"it reaches {what}")

    def _report(self, origin: Origin, detail: str) -> None:
        origin.symptom["detail"] = origin.symptom["detail"] or detail
        self._stage.report(origin.symptom)
        self._stage.session.patience = 0  # No loss scale will repair this.

    def _origin(self, op: str, inputs: Sequence[Any], output: Any, state: int) -> Origin:
        stage = self._stage
        known = [origin for origin in map(self._origins.get, inputs) if origin]
        origin = max(known, key=lambda each: (each.backward, each.state), default=None)
        if origin and origin.state >= state:
            others = {_place(o): o for each in known for o in (each, *each.others)}
            alike = (o for at, o in others.items() if at != _place(origin) and o.state == state)
            return origin._replace(others=() if origin.backward else tuple(alike))
        has_nan = bool(np.isnan(values.wide(stage.array(output))).any())
        # A -inf stays the cause of what follows, unless a sum overflows beside a mask.
        if origin and (has_nan or not op.lower().startswith("add")):
            found: Symptom = {
                **origin.symptom,
                "later": stage.scene(op, inputs) if has_nan else None,
            }
            return Origin(found, state, origin.backward)
        scene = stage.scene(op, inputs)
        found = symptom(self._kind(op, inputs, has_nan, bool(origin)), scene, dtype_of(output))
        return Origin(found, state, stage.backward)

    def _kind(self, op: str, inputs: Sequence[Any], has_nan: bool, masked: bool) -> Kind:
        stage = self._stage
        arrays = [array for array in map(stage.array, inputs) if array is not None]
        if not masked and (not arrays or any(map(values.state, arrays))):
            # No operation runs when Python's or NumPy's numbers are made a half tensor.
            given = [x for _, value in stage.frame.arguments for x in leaves(value) or [value]]
            numbers = [array for array in map(stage.array, given) if array is not None]
            too_large = any(values.largest(array) > FLOAT16_MAX for array in numbers)
            return "cast" if too_large and "float16" in map(dtype_of, inputs) else "given"
        if op == "Cast":
            return "cast"
        at = min(_DIVISOR.get(op, 0), len(arrays) - 1)
        return "invalid" if has_nan or (op in _SINGULAR and not arrays[at].all()) else "overflow"

    def _divided(self, op: str, inputs: Sequence[Any]) -> None:
        origin = self._origins.get(inputs[_DIVISOR[op]])
        if origin and not origin.backward and origin.symptom["kind"] in ("overflow", "cast"):
            scene = origin.symptom["scene"]
            if scene["op"].lower() != "exp":  # In `1 / (1 + exp(x))`, zero is the right answer.
                origin.symptom["later"] = self._stage.scene(op, inputs)
                self._report(origin, "dividing by it gives 0")

    def _pooled(self, given: Any, output: Any, array: Array) -> None:
        """A window of NaNs gives the dtype's lowest number, which is as spoilt as they were."""
        if (origin := self._origins.get(given)) and values.largest(array) >= FLOAT16_MAX:
            self._origins.set(output, origin)

    def _move(self, op: str, inputs: Sequence[Any], output: Any) -> None:
        stage, dtype = self._stage, dtype_of(output)
        found = next(filter(None, map(self._rounded.get, inputs)), None)
        if found and "int" in dtype:
            stage.report({**found, "later": stage.scene(op, inputs)})
        elif found:
            self._rounded.set(output, found)
        elif op == "Cast" and dtype in HALF and dtype_of(inputs[0]) not in HALF:
            before = stage.array(inputs[0])
            if before is None or not before.size or before.max() <= 256:
                return
            before, after = values.wide(before).ravel(), values.wide(stage.array(output)).ravel()
            if (before == np.floor(before)).all() and (changed := before != after).any():
                at = int(np.argmax(changed))
                detail = f"{before[at]:.0f} becomes {after[at]:.0f}"
                self._rounded.set(output, symptom("ids", stage.scene(op, inputs), dtype, detail))


def _place(origin: Origin) -> int:
    return id(origin.symptom["scene"]["place"])
