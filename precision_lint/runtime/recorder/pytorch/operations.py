"""Shows each of PyTorch's operations to the probe, forwards and backwards, after autocast."""

from __future__ import annotations

import collections
import importlib
import math
import sys
from typing import Any

import numpy as np

from ..patching import context, wrap
from ..probing.flow import Flow
from ..probing.layer_logs import LayerLogs
from ..probing.stage import CallSite, Frame, ProbeState
from ..probing.values import Marks
from .functions import Functions
from .objectives import graph, is_leaf
from .rounding import Buffers, RunningState

REMEMBERED_OPS = 200_000
_UNINITIALISED = ("empty", "new_empty", "resize", "set_")
_READS = ("item", "tolist", "numpy", "__array__", "__float__", "__format__", "__repr__")


class Operations:
    def __init__(
        self, stage: ProbeState, flow: Flow, layers: LayerLogs, functions: Functions
    ) -> None:
        self._stage, self._flow, self._layers, self._functions = stage, flow, layers, functions
        self._bridge, self._torch = functions.bridge, functions.torch
        # By the sequence number of an autograd node, the operation that made it.
        self._forward: collections.OrderedDict[int, Frame] = collections.OrderedDict()
        self._tested: Marks[Any] = Marks()  # for what comes of an `isnan`, the tensor it tested
        self._flop_formulas = importlib.import_module("torch.utils.flop_counter").flop_registry
        self._caller = stage.frame  # of the backward pass
        self._buffers, self._state = Buffers(stage, self._bridge), RunningState(stage, self._bridge)

    def install(self) -> None:
        torch = self._torch
        wrap(torch.autograd, "_engine_run_backward", self._differentiate)
        wrap(torch.amp.GradScaler, "scale", self._scale)
        self._functions.hook(_READS, self._read)
        self._buffers.install()
        self._state.install()

        def dispatch(_: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if context.recording or context.quiet:
                return op(*args, **(kwargs or {}))
            with torch._C.DisableTorchFunction():
                return self._dispatch(op, args, kwargs or {})

        base = sys.modules["torch.utils._python_dispatch"].TorchDispatchMode
        type("Probe", (base,), {"__torch_dispatch__": dispatch})().__enter__()

    def _dispatch(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        stage, name = self._stage, op.overloadpacket.__name__
        node = self._torch._C._current_autograd_node()
        if node is None:
            self._remember(name)
        frame = stage.frame
        if node is not None and frame is self._caller:  # else the project's own `backward` runs
            frame = self._forward.get(node._sequence_nr(), frame)
        with stage.entered(frame):
            try:
                return self._run(op, name, args, kwargs, node is not None)
            except Exception:
                if frame.op:  # A gradient is shown at the operation that it belongs to.
                    given = self._bridge.tensors(args)
                    stage.probe["failure"] = stage.probe["failure"] or stage.scene(name, given)
                raise

    def _run(self, op: Any, name: str, args: Any, kwargs: dict[str, Any], backward: bool) -> Any:
        bridge, flow = self._bridge, self._flow
        inputs = bridge.tensors([args, kwargs])
        inputs += [np.float64(x) for x in args if isinstance(x, float) and not math.isfinite(x)]
        written = args[0] if name.endswith("_") and args and bridge.has_numbers(args[0]) else None
        if written is not None and name in ("copy_", "fill_", "zero_"):
            inputs = inputs[1:]
        elif written is not None:
            inputs[0] = written.detach().clone()
            flow.same(inputs[0], written)
        watchers = () if backward else (self._buffers, self._state)
        waiting = [watcher.before(op, name, args, kwargs) for watcher in watchers]
        result = op(*args, **kwargs)
        for after in filter(None, waiting):
            after(result)
        outputs = bridge.tensors(result)
        if name.startswith(_UNINITIALISED):
            if outputs and (place := self._stage.frame.spot.place):
                self._stage.mark(outputs[0], (), place)
            return result
        flow.ran(_known_as(name, inputs, outputs), inputs, outputs)
        if isinstance(result, tuple) and outputs and not flow.is_spoilt(outputs[0]):
            for saved in outputs[1:]:  # as attention's `logsumexp`, which CUDA pads with inf
                flow.forget(saved)
        if outputs and (flops := self._flop_formulas.get(op.overloadpacket)):
            self._layers.workload.add(flops(*args, **kwargs, out_val=result) // 2, outputs[0])
        self._follow_test(name, inputs, outputs)
        if written is not None and written._base is not None:
            flow.spread(written._base, written)
        for output in outputs if backward else ():
            self._layers.gradient(self._stage.frame.spot, output)
        return result

    def _follow_test(self, name: str, inputs: list[Any], outputs: list[Any]) -> None:
        """A script that reads how many NaNs it has, has read them."""
        tested = next((x for x in map(self._tested.get, inputs) if x is not None), None)
        if name == "isnan" and self._flow.was_computed(inputs[0]):
            tested = inputs[0]
        for output in outputs if tested is not None else ():
            if not output.is_floating_point():
                self._tested.set(output, tested)

    def _remember(self, name: str) -> None:
        """Autograd makes an operation's node just before the operation comes here."""
        number = self._torch.autograd._get_sequence_nr() - 1
        if number not in self._forward:
            spot = self._stage.frame.spot
            spot = CallSite(spot.place or self._stage.line(), spot.in_code, spot.layers)
            self._forward[number] = Frame(spot, op=name)
            if len(self._forward) > REMEMBERED_OPS:
                self._forward.popitem(last=False)

    def _differentiate(self, original: Any, roots: Any, /, *args: Any, **kwargs: Any) -> Any:
        stage = self._stage
        self._flow.matters(roots, "the loss")
        outer = stage.backward, self._caller
        stage.backward, self._caller = True, stage.frame
        try:
            returned = original(roots, *args, **kwargs)
        finally:
            stage.backward, self._caller = outer
        with self._bridge.unseen():
            reached = [node.variable.grad for node in graph(roots) if is_leaf(node)]
        for gradient in (*reached, *(returned or ())):
            self._flow.matters(gradient, "a gradient")
        return returned

    def _scale(self, original: Any, scaler: Any, /, outputs: Any) -> Any:
        """A loss that overflows only once it is scaled is what the scaler is there to repair."""
        self._flow.matters(outputs, "the loss")
        outer, self._stage.backward = self._stage.backward, True
        try:
            return original(scaler, outputs)
        finally:
            self._stage.backward = outer

    def _read(self, original: Any, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not context.quiet and self._flow.was_computed(tensor):
            self._flow.matters(tensor, "a value that the script reads")
        self._flow.matters(self._tested.get(tensor), "the script's own test for NaN")
        return original(tensor, *args, **kwargs)


def _known_as(name: str, inputs: list[Any], outputs: list[Any]) -> str:
    casts = name in ("_to_copy", "to") and inputs and outputs
    return "Cast" if casts and inputs[0].dtype != outputs[0].dtype else name.strip("_")
