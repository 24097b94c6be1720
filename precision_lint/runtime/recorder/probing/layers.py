"""Watches each Keras layer: where it was made, under which policy, and what it returns."""

from __future__ import annotations

import inspect
import sys
from typing import Any

from ..bridge import HALF
from ..patching import context, find, is_framework, wrap, wrap_any
from ..symptoms import LayerLog, whole_line
from .flow import Flow
from .layer_logs import LayerLogs
from .stage import CallSite, Frame, ProbeState, dtype_of
from .workload import Workload

_GLOBAL_POLICY = ("mixed_precision.global_policy", "mixed_precision.experimental.global_policy")
_OWN_WEIGHTS = (
    *("_trainable_variables", "_non_trainable_variables"),
    *("_trainable_weights", "_non_trainable_weights"),
)
_POLICY = ("DTypePolicy", "mixed_precision.Policy", "mixed_precision.experimental.Policy")


class LayerProbe(LayerLogs):
    def __init__(self, stage: ProbeState, flow: Flow, workload: Workload) -> None:
        super().__init__(stage, flow, workload)
        self._keras = stage.bridge.keras
        self._numbers: dict[int, int] = {}

    def install(self) -> None:
        keras = self._keras
        wrap(keras.layers.Layer, "__init__", self._create)
        wrap(keras.layers.Layer, "__call__", self._call)
        if self._stage.bridge.keras3:
            wrap(keras.layers.Layer, "stateless_call", self._stateless_call)
        wrap(keras.Model, "compile", self._compile)
        wrap(keras.losses.Loss, "__call__", self._loss)
        if self._session.job["probe"] in ("shadow", "float32"):
            wrap_any(find(keras, *_POLICY)[:1], ["_parse_name"], _in_float32)

    def _is_mixed(self) -> bool:
        return bool(find(self._keras, *_GLOBAL_POLICY)[0]().name.startswith("mixed_"))

    def _create(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        frame = self._stage.frame
        self._numbers[id(layer)] = len(self._logs)
        log = self._add(layer, frame.spot.place, frame.callee is type(layer))
        log["origin"] = "policy" if self._is_mixed() else "early"
        if kwargs.get("dtype") is not None:
            log["origin"] = "loaded" if _is_loading() else "chosen"
        return original(layer, *args, **kwargs)

    def _compile(self, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._note_all(model)
        return original(model, *args, **kwargs)

    def _loss(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._stage.consume([args, kwargs])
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
        spot = CallSite(log["made"] or outer.place, False, (number, *outer.layers))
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
                self._end_call(layer.name, result)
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
