"""Watches each layer: where it was made, what its numbers are, and how far from float32's."""

from __future__ import annotations

import collections
import inspect
import itertools
import sys
from typing import Any

from ..archive import Array, measure, sample
from ..bridge import HALF
from ..patching import context, find, is_framework, wrap, wrap_any
from ..session import ending
from ..symptoms import LayerLog, whole_line
from . import values
from .flow import Flow
from .stage import Frame, Spot, Stage, dtype_of, leaves
from .workload import Workload

SHADOWED_CALLS = 3
_GLOBAL_POLICY = ("mixed_precision.global_policy", "mixed_precision.experimental.global_policy")
_OWN_WEIGHTS = (
    *("_trainable_variables", "_non_trainable_variables"),
    *("_trainable_weights", "_non_trainable_weights"),
)
_POLICY = ("DTypePolicy", "mixed_precision.Policy", "mixed_precision.experimental.Policy")


class LayerProbe:
    def __init__(self, stage: Stage, flow: Flow, workload: Workload) -> None:
        self._stage, self._flow, self.workload = stage, flow, workload
        self._session, self._keras = stage.session, stage.bridge.keras
        self._logs = stage.probe["layers"]
        self._numbers: dict[int, int] = {}
        self._calls, self._order = 0, itertools.count(1)
        self._makers: values.Marks[LayerLog] = values.Marks()
        self._counts: collections.Counter[int] = collections.Counter()

    def install(self) -> None:
        keras = self._keras
        wrap(keras.layers.Layer, "__init__", self._create)
        wrap(keras.layers.Layer, "__call__", self._call)
        if self._stage.bridge.keras3:
            wrap(keras.layers.Layer, "stateless_call", self._stateless_call)
        wrap(keras.Model, "compile", self._compile)
        wrap(keras.losses.Loss, "__call__", self._loss)
        if self._session.job["probe"] == "shadow":
            wrap_any(find(keras, *_POLICY)[:1], ["_parse_name"], _in_float32)

    def _is_mixed(self) -> bool:
        return bool(find(self._keras, *_GLOBAL_POLICY)[0]().name.startswith("mixed_"))

    def _create(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        frame = self._stage.frame
        log: LayerLog = {
            "name": "",
            "kind": type(layer).__name__,
            "made": frame.spot.place,
            "builtin": is_framework(type(layer).__module__),
            "direct": frame.callee is type(layer),
            "compute_dtype": "",
            "origin": "policy" if self._is_mixed() else "early",
            "used": False,
            "is_output": False,
            "method": None,
            "own_results": [],
            "kernel": [],
            "order": 0,
            "activations": [],
            "gradients": [],
            "multiply_adds": {},
        }
        if kwargs.get("dtype") is not None:
            log["origin"] = "loaded" if _is_loading() else "chosen"
        self._numbers[id(layer)] = len(self._logs)
        self._logs.append(log)
        return original(layer, *args, **kwargs)

    def _compile(self, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._note_all(model)
        return original(model, *args, **kwargs)

    def _loss(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        self._flow.matters(result, "the loss")
        return result

    def _note(self, layer: Any) -> LayerLog:
        log = self._logs[self._numbers[id(layer)]]
        policy = getattr(layer, "dtype_policy", None) or layer._dtype_policy
        log["name"], log["compute_dtype"] = layer.name, str(policy.compute_dtype)
        return log

    def _note_all(self, outermost: Any) -> None:
        mixed = self._is_mixed()
        for layer in outermost._flatten_layers():
            if id(layer) in self._numbers:
                log = self._note(layer)
                log["used"] |= mixed
                own = [weight for name in _OWN_WEIGHTS for weight in vars(layer).get(name, ())]
                shapes = [[int(size) for size in w.shape] for w in own if hasattr(w, "shape")]
                log["kernel"] = max(shapes, key=len, default=[])

    def _call(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if id(layer) not in self._numbers:  # a copy, which was never initialised
            return original(layer, *args, **kwargs)
        stage, number, log = self._stage, self._numbers[id(layer)], self._note(layer)
        outer = stage.frame.spot
        spot = Spot(log["made"] or outer.place, False, (number, *outer.layers))
        stage.probe["failure"] = None
        with stage.entered(Frame(spot, layer, (*enumerate(args), *kwargs.items()))):
            try:
                result = original(layer, *args, **kwargs)
            except Exception:
                stage.probe["failure"] = stage.probe["failure"] or stage.scene(log["kind"])
                raise
            if not context.recording:
                self._flow.finished(log["kind"], result)
        if not outer.layers and not log["activations"]:
            self._note_all(layer)
        if not context.quiet and not context.recording:
            self._returned(number, result)
            if not log["builtin"]:
                self._note_own_results(layer, log, result)
            if not outer.layers:
                self._flow.matters(result, f"the output of `{layer.name}`")
                self._calls += 1
                self.workload.end_call()
                for maker in filter(None, map(self._makers.get, leaves(result))):
                    maker["is_output"] = True
        return result

    def _stateless_call(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """JAX's `fit` calls a model so. The variables go in and come out beside its tensors."""
        state: list[Any] = []

        def outputs(_: Any, /, *inputs: Any, **options: Any) -> Any:
            result, *state[:] = original(layer, *args[:2], *inputs, **options)
            return result

        return self._call(outputs, layer, *args[2:], **kwargs), *state

    def _note_own_results(self, layer: Any, log: LayerLog, result: Any) -> None:
        code = getattr(inspect.unwrap(type(layer).call), "__code__", None)
        if code and (path := self._session.lines.real_path(code.co_filename)):
            log["method"] = whole_line(path, code.co_firstlineno)
        parts = list(result.values()) if isinstance(result, dict) else result
        items = enumerate(parts) if isinstance(parts, (list, tuple)) else [(-1, result)]
        log["own_results"] = [
            at for at, item in items if self._makers.get(item) is log and dtype_of(item) in HALF
        ]

    def _returned(self, number: int, result: Any) -> None:
        session = self._session
        for tensor in leaves(result):
            array = self._stage.array(tensor)
            if array is None or "float" not in dtype_of(tensor):
                continue
            log = self._logs[number]
            self.workload.returned(tensor, array.size * (2 if dtype_of(tensor) in HALF else 4))
            if log["direct"] and not self._makers.get(tensor):
                self._makers.set(tensor, log)
            log["order"] = log["order"] or next(self._order)
            values.add_to_histogram(log["activations"], array)
            if self._calls < SHADOWED_CALLS and not session.clocks[0]:
                self._compare(number, sample(array, 1 << 12).astype("float32"))
        reference = session.archive.reference
        if reference and not reference["steps"] and self._calls >= SHADOWED_CALLS:
            session.finish(ending("stopped"))

    def _compare(self, number: int, array: Array) -> None:
        self._counts[number] += 1
        stored = self._session.archive.share(f"layer/{number}/{self._counts[number]}", array)
        found = measure(array, stored)
        # Beyond float16's range there are only masks, whose size the code chooses by the dtype.
        if found and found["norm"] and values.largest(array) <= values.FLOAT16_MAX:
            error = found["distance"] / found["norm"]
            self._stage.probe["drifts"].append(
                {"layer": number, "call": self._calls, "error": error}
            )

    def gradient(self, spot: Spot, tensor: Any) -> None:
        array = self._stage.array(tensor)
        if spot.layers and array is not None and "float" in array.dtype.name:
            values.add_to_histogram(self._logs[spot.layers[0]]["gradients"], array, 1024)


def _in_float32(original: Any, /, *args: Any) -> Any:
    """A policy keeps its name, so that the loss is scaled as before."""
    return tuple("float32" if dtype in HALF else dtype for dtype in original(*args))


def _is_loading() -> bool:
    frame: Any = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name in ("load_model", "model_from_json") and is_framework(module):
            return True
        frame = frame.f_back
    return False
