"""Runs TensorFlow one operation at a time, and shows each to the probe, forwards and backwards."""

from __future__ import annotations

import collections
import sys
from typing import Any

from ..keras.fit import FUNCTION_MODULES
from ..patching import called_by_script, context, find, loaded, wrap, wrap_any
from .flow import Flow
from .layers import LayerProbe
from .stage import CallSite, Frame, ProbeState
from .workload import PRODUCTS

REMEMBERED_OPS = 200_000
_EAGERLY = ("run_functions_eagerly", "experimental_run_functions_eagerly")


def install(stage: ProbeState, flow: Flow, layers: LayerProbe) -> None:
    tf = stage.bridge.tf
    find(tf.config, *_EAGERLY)[0](True)
    wrap_any([tf.config], _EAGERLY, lambda original, /, *args, **kwargs: None)
    wrap_any(loaded("Function", *FUNCTION_MODULES), ["__call__"], _Signatures(tf).check)

    def note_gpus() -> None:
        for device in tf.config.list_physical_devices("GPU"):
            details = tf.config.experimental.get_device_details(device)
            major, minor = details.get("compute_capability", (99, 0))
            stage.probe["gpus"][details.get("device_name", device.name)] = major + minor / 10

    stage.session.at_end.append(note_gpus)  # Before then, the script may still choose its card.
    if stage.session.job["probe"] in ("run", "first-step"):
        _Operations(stage, flow, layers).install()


class _Signatures:
    """An eager call skips the check of dtypes that the graph would make."""

    def __init__(self, tf: Any) -> None:
        self._tf = tf

    def check(self, original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        flatten = self._tf.nest.flatten
        for spec, given in zip(flatten(function.input_signature or ()), flatten(args)):
            if isinstance(given, self._tf.Tensor) and given.dtype != spec.dtype:
                raise TypeError(f"its signature wants {spec.dtype.name}, not {given.dtype.name}")
        return original(function, *args, **kwargs)


class _Operations:
    def __init__(self, stage: ProbeState, flow: Flow, layers: LayerProbe) -> None:
        self._stage, self._flow, self._layers = stage, flow, layers
        # The tape hands an operation's gradient the very tuple of attributes that it ran with.
        self._forward: collections.OrderedDict[int, tuple[Any, CallSite]] = (
            collections.OrderedDict()
        )

    def install(self) -> None:
        def module(name: str) -> Any:
            return sys.modules["tensorflow.python." + name]

        self._gradient_of = module("eager.backprop")._gradient_function
        module("pywrap_tfe").TFE_Py_RegisterGradientFunction(self._differentiate)
        module("framework.op_callbacks").add_op_callback(self._ran)
        wrap(self._stage.bridge.tf.GradientTape, "gradient", self._gradient)
        wrap_any(loaded("_EagerTensorBase", "framework.ops"), ["_numpy"], self._read)

    def _ran(
        self, op: str, inputs: Any, attrs: Any, outputs: Any, *args: Any, **kwargs: Any
    ) -> None:
        if kwargs.get("graph") is None and outputs and not context.recording:
            self._forward[id(attrs)] = attrs, self._stage.frame.spot
            if len(self._forward) > REMEMBERED_OPS:
                self._forward.popitem(last=False)
            tensors = [each for each in inputs if hasattr(each, "dtype")]
            op = op if isinstance(op, str) else op.decode()
            self._flow.ran(op, tensors, outputs)
            if op.startswith(PRODUCTS):
                named = dict(zip(attrs[::2], attrs[1::2]))
                self._layers.workload.ran(op, tensors, outputs[0], named)

    def _differentiate(self, op: str, attrs: Any, count: int, *rest: Any) -> Any:
        _, spot = self._forward.get(id(attrs), (None, self._stage.frame.spot))
        for gradient in rest[2]:
            self._layers.gradient(spot, gradient)
        with self._stage.entered(Frame(spot)):
            return self._gradient_of(op, attrs, count, *rest)

    def _gradient(self, original: Any, tape: Any, /, target: Any, *args: Any, **kwargs: Any) -> Any:
        stage = self._stage
        self._flow.matters(target, "the loss")
        outer, stage.backward = stage.backward, True
        try:
            gradients = original(tape, target, *args, **kwargs)
        finally:
            stage.backward = outer
        self._flow.matters(stage.bridge.flatten(gradients), "a gradient")
        return gradients

    def _read(self, original: Any, tensor: Any, /) -> Any:
        if not context.recording and not context.quiet and (not context.step or called_by_script()):
            self._flow.matters(tensor, "a value that the script reads")
        return original(tensor)
