"""Knows which expression and which layers are running, and where each tensor was made."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, Iterable, Iterator, NamedTuple

import numpy as np

from ..archive import Array
from ..bridge import HALF, dtype_name
from ..patching import context
from ..session import Session
from ..symptoms import Kind, LayerLog, Operand, OpRecord, Place, Probe, Symptom, whole_line
from . import values
from .values import Marks


class CallSite(NamedTuple):
    """It holds no tensor, so it can be kept until the backward pass."""

    place: Place | None = None
    in_code: bool = False
    layers: tuple[int, ...] = ()


class Frame(NamedTuple):
    spot: CallSite = CallSite()
    callee: Any = None
    arguments: tuple[tuple[int | str, Any], ...] = ()
    op: str = ""  # the operation whose gradient is being computed, where that has another name


class Maker(NamedTuple):
    place: Place
    dtype: str = ""
    dtype_from: Place | None = None
    half_from: Place | None = None


class ProbeState(threading.local):
    """Each thread has its own frame. Python initialises it again there, with the same arguments."""

    frame = Frame()
    backward = False

    def __init__(self, session: Session, probe: Probe, made: Marks[Maker]) -> None:
        self.outputs: Marks[LayerLog] = Marks()  # of models, each with the layer that made it
        self.session, self.bridge, self.probe, self.made = session, session.bridge, probe, made

    @contextlib.contextmanager
    def entered(self, frame: Frame) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    def array(self, value: Any) -> Array | None:
        """The numbers of a tensor that has been computed, without a copy where that can be."""
        array: Array | None
        if isinstance(value, (np.ndarray, np.generic, float, int)):
            array = np.asarray(value)
        elif not self.bridge.is_tensor(value) or (context.quiet and not self.bridge.tf):
            return None
        else:
            array = self.bridge.view(value)
        numeric = array is not None and (array.dtype.kind in "iub" or "float" in array.dtype.name)
        return array if numeric else None

    def mark(self, tensor: Any, inputs: Iterable[Any], place: Place) -> None:
        dtype, makers = dtype_of(tensor), [m for m in map(self.made.get, inputs) if m]
        first = next((m.dtype_from for m in makers if m.dtype == dtype), None)
        half = place if dtype in HALF else next((m.half_from for m in makers if m.half_from), None)
        self.made.set(tensor, Maker(place, dtype, first or place, half))

    def consume(self, values: Any) -> None:
        for maker in filter(None, map(self.outputs.get, leaves(values))):
            maker["is_consumed"] = True

    def scene(self, op: str, operands: Iterable[Any] | None = None) -> OpRecord:
        """Without `operands`, the operation is the running expression or layer itself."""
        spot = self.frame.spot
        receiver = self.made.get(getattr(self.frame.callee, "__self__", None))
        arguments = [
            self._operand(leaf, slot if leaf is value else None)
            for slot, value in self.frame.arguments
            for leaf in leaves(value)
        ]
        return {
            "op": self.frame.op or op,
            "place": spot.place or self.line(),
            "in_code": spot.in_code,
            "layers": list(spot.layers),
            "operands": arguments if operands is None else [self._operand(o) for o in operands],
            "arguments": arguments,
            "receiver": receiver and receiver.place,
            "clock": self.session.clocks[0],
        }

    def report(self, symptom: Symptom) -> None:
        known = self.probe["symptoms"]
        if all(_identity(other) != _identity(symptom) for other in known):
            known.append(symptom)

    def _operand(self, value: Any, slot: int | str | None = None) -> Operand:
        array, maker = self.array(value), self.made.get(value)
        return {
            "slot": slot,
            "dtype": dtype_of(value),
            "values": "" if array is None else values.described(array),
            "size": 0 if array is None else array.size,
            "made": maker and maker.place,
            "dtype_from": maker and maker.dtype_from,
            "half_from": maker and maker.half_from,
        }

    def line(self) -> Place | None:
        found = self.session.lines.current()
        return whole_line(*found) if found else None


def empty_probe() -> Probe:
    return {
        "symptoms": [],
        "backward": [],
        "lapses": [],
        "lost_updates": [],
        "rounded_buffers": [],
        "stalled": [],
        "failure": None,
        "layers": [],
        "drifts": [],
        "differentiated": None,
        "policy": None,
        "gpus": {},
        "activation_bytes": 0,
    }


def _identity(symptom: Symptom) -> object:
    return symptom["kind"] == "dtype", symptom["scene"]["place"]


def symptom(kind: Kind, scene: OpRecord, dtype: str, detail: str = "") -> Symptom:
    return {"kind": kind, "scene": scene, "dtype": dtype, "detail": detail, "later": None}


def is_tensor(value: Any) -> bool:
    """A tensor, variable or array of any framework, symbolic or not."""
    kind = type(value)
    return hasattr(kind, "__mul__") and hasattr(kind, "shape") and hasattr(value, "dtype")


def dtype_of(value: Any) -> str:
    """The dtype in which it is read. Keras 2 casts a weight to its layer's."""
    return dtype_name(getattr(value, "_cast_dtype", None) or value.dtype)


def leaves(structure: Any) -> list[Any]:
    """The tensors in a value, or in the short lists and dictionaries that it is made of."""
    if isinstance(structure, dict):
        structure = list(structure.values())
    if isinstance(structure, (list, tuple)):
        return [leaf for item in structure[:100] for leaf in leaves(item)]
    return [structure] if is_tensor(structure) else []
