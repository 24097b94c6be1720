"""Observes layers: their dtypes, their weights, and what an outermost call returns."""

from __future__ import annotations

import inspect
import sys
import threading
from functools import partial
from typing import Any

from ..bridge import dtype_name, is_float
from ..patching import (
    called_by_script,
    context,
    find,
    inside,
    is_framework,
    loaded,
    quietly,
    subclasses,
    wrap,
    wrap_any,
    wrapped,
)
from ..schema import Layer
from ..session import Session
from .data import replay
from .weights import Weights

CONTAINERS = ("Functional", "InputLayer", "Model", "Sequential")
NOISE_LAYERS = ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "BaseSpatialDropout")
NOISE_SETTINGS = ("dropout", "recurrent_dropout", "_dropout")


class LayerHooks:
    def __init__(self, session: Session, weights: Weights) -> None:
        self._session = session
        self._bridge = session.bridge
        self._weights = weights
        self._records: dict[int, tuple[Any, Layer]] = {}
        self._models: dict[int, int] = {}
        self._made: dict[int, str] = {}
        self._nested = threading.local()

    def install(self) -> None:
        keras = self._bridge.keras
        wrap(keras.layers.Layer, "__call__", self._call)
        wrap(keras.layers.Layer, "__init__", self._create)
        wrap(keras.layers.Layer, "add_weight", self._add_weight)
        wrap_any([keras.Model], ["save", "export"], quietly)
        if self._bridge.keras3:
            wrap(keras.layers.Layer, "stateless_call", self._stateless_call)
        if self._bridge.backend == "jax":
            wrap(keras.Model, "_get_jax_state", self._get_jax_state)
        if tf := self._bridge.tf:
            wrap(tf.saved_model, "save", quietly)
            lite = sys.modules[tf.lite.TFLiteConverter.__module__]
            wrap_any(subclasses(lite.TFLiteConverterBase), ["convert"], quietly)
            modules = ("eager.function", "eager.polymorphic_function.concrete_function")
            wrap_any(loaded("ConcreteFunction", *modules), ["_call_flat"], self._run_graph)

    def _create(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._made[id(layer)] = self._session.lines.where()
        return original(layer, *args, **kwargs)

    def _run_graph(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._weights.due:
            self._weights.synchronise()
        return original(*args, **kwargs)

    def _get_jax_state(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._weights.synchronise()
        return original(*args, **kwargs)

    def _add_weight(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        variable = quietly(original, layer, *args, **kwargs)
        if not isinstance(layer, self._bridge.keras.metrics.Metric) and hasattr(variable, "assign"):
            self._note(layer)
            self._weights.add(layer, variable)
            if context.in_layer and not context.quiet:  # built by the call that is about to use it
                self._weights.synchronise()
        return variable

    def _call(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        bridge = self._bridge
        record = self._note(layer)
        if not bridge.supported():
            self._session.flag("graph-mode")
        exporting = self._session.job["probe"] and bridge.tracing()  # The probe runs eagerly.
        if (
            context.quiet
            or exporting
            or not bridge.supported()
            or bridge.is_symbolic((args, kwargs))
        ):
            return quietly(original, layer, *args, **kwargs)
        self._weights.synchronise()
        if context.in_layer:
            outputs = original(layer, *args, **kwargs)
            self._nested.calls.append((record, self._tensors(outputs)))
            return outputs
        if self._session.keras_loops and not context.step and not called_by_script():
            return quietly(original, layer, *args, **kwargs)  # Keras 2 builds on a peeked batch
        is_model = isinstance(layer, bridge.keras.Model)
        if is_model and args and not context.step:
            args = (replay(self._session, "input", args[0], differentiable=True), *args[1:])
        self._nested.calls = []
        with inside("in_layer"):
            outputs = original(layer, *args, **kwargs)
        if is_model or layer.weights or self._session.job["every_layer"]:
            self._report(layer, record, self._tensors(outputs))
        self._nested.calls = []
        return outputs

    def _stateless_call(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """How the JAX trainer calls a model. It bypasses `__call__`."""
        if context.quiet or context.in_layer or self._bridge.is_symbolic(args[2:]):
            return original(layer, *args, **kwargs)
        self._nested.calls = []
        with inside("in_layer"):
            returned = original(layer, *args, **kwargs)
        self._report(layer, self._note(layer), self._tensors(returned[0]))
        return returned

    def _tensors(self, outputs: Any) -> list[Any]:
        leaves = self._bridge.flatten(outputs)
        return [t for t in leaves if self._bridge.is_tensor(t) and dtype_name(t.dtype) != "string"]

    def _report(self, layer: Any, record: Layer, tensors: list[Any]) -> None:
        bridge, calls = self._bridge, self._nested.calls
        for nested, returned in calls:
            nested["is_output"] |= any(a is b for a in returned for b in tensors)
        (calls[-1][0] if calls else record)["is_output"] = True
        if not tensors:
            return
        if not bridge.tracing() and is_float(tensors[0]):
            self._session.note_device(tensors[0])
        number = self._models.setdefault(id(layer), len(self._models))
        source = f"{context.step or 'call'}/{number}"
        dtypes = [dtype_name(tensor.dtype) for tensor in tensors]
        self._look_for_non_finite([*calls, (record, tensors)])
        report = partial(self._session.outputs, source, record, dtypes, bridge.replica())
        bridge.observe(report, tensors)

    def _look_for_non_finite(self, calls: list[tuple[Layer, list[Any]]]) -> None:
        bridge = self._bridge
        seen = [(r, t) for r, made in calls for t in made if is_float(t) and bridge.is_at_hand(t)]
        if seen and not self._session.job["probe"]:  # which finds the very operation
            layers, tensors = zip(*seen)
            finite = bridge.are_finite(list(tensors))
            bridge.observe(partial(self._session.finiteness, layers), [finite])

    def _had_recurrent_dropout(self, layer: Any) -> bool:
        cell = layer.cell if "use_cudnn" in vars(layer) else None
        _, record = self._records.get(id(cell), (None, None))
        rates = record["noise"] if record else getattr(cell, "__dict__", {})
        return bool(rates.get("recurrent_dropout"))

    def _note(self, layer: Any) -> Layer:
        if id(layer) not in self._records:
            keras = self._bridge.keras
            getters = (
                "mixed_precision.global_policy",
                "mixed_precision.experimental.global_policy",
            )
            created: Layer = {
                "name": layer.name,
                "kind": type(layer).__name__,
                "clock": self._session.clocks[0],
                "compute_dtype": "",
                "variable_dtype": "",
                "global_policy": find(keras, *getters)[0]().name,
                "noise": _silence(layer),
                "is_output": False,
                "where": self._made.get(id(layer), ""),
            }
            self._records[id(layer)] = (layer, created)  # the layer is kept so that its id is
            if self._had_recurrent_dropout(layer):
                layer.use_cudnn = False  # which that rate had ruled out, and which refuses more
            if _augments(layer):
                vars(layer)["call"] = wrapped(layer.call, _without_training)
            if created["kind"] not in CONTAINERS:
                self._session.trace["layers"].append(created)
        record = self._records[id(layer)][1]
        policy = getattr(layer, "dtype_policy", None) or layer._dtype_policy
        record["compute_dtype"] = str(policy.compute_dtype)
        record["variable_dtype"] = str(policy.variable_dtype)
        return record


def _framework_classes(layer: Any) -> list[str]:
    bases = type(layer).__mro__
    return [c.__name__ for c in bases if is_framework(c.__module__) and c.__name__ != "Layer"]


def _augments(layer: Any) -> bool:
    random = any(name.startswith("Rand") for name in _framework_classes(layer))
    return random and "training" in inspect.signature(layer.call).parameters


def _without_training(call: Any, /, *args: Any, **kwargs: Any) -> Any:
    return call(*args[:1], **{**kwargs, "training": False})


def _silence(layer: Any) -> dict[str, float]:
    """Set the layer's dropout rates and noise levels to zero, and return what they were."""
    names: tuple[str, ...] = NOISE_SETTINGS
    if any(name in NOISE_LAYERS for name in _framework_classes(layer)):
        names = ("rate", "stddev")
    state = vars(layer)
    found = {name: state[name] for name in names if isinstance(state.get(name), float)}
    state.update(dict.fromkeys(found, 0.0))
    return {name.lstrip("_"): value for name, value in found.items()}
