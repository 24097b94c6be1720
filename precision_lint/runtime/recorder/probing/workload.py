"""Counts the multiply-adds of the forward pass, and the bytes that its layers return."""

from __future__ import annotations

import math
import sys
from functools import partial
from typing import Any, Sequence

from ..patching import context, wrap_any
from .stage import ProbeState, dtype_of, leaves
from .values import Marks

PRODUCTS = ("MatMul", "BatchMatMul", "Conv", "DepthwiseConv", "Einsum")
# Keras 3's functions, for the back ends whose single operations are not seen.
_FUNCTIONS = {
    "numpy": {"matmul": "MatMul", "dot": "MatMul", "einsum": "Einsum"},
    "nn": {
        "conv": "Conv",
        "depthwise_conv": "DepthwiseConv2dNative",
        "conv_transpose": "ConvTranspose",
    },
}


class Workload:
    def __init__(self, stage: ProbeState) -> None:
        self._stage = stage
        self._counted: Marks[bool] = Marks()
        self._bytes = 0
        self.paused = False
        """In PyTorch's evaluation, which `enable` leaves in float32."""

    def install(self) -> None:
        """TensorFlow's adapter calls `ran` itself."""
        backend = self._stage.bridge.backend
        for module, functions in _FUNCTIONS.items() if backend != "tensorflow" else ():
            package = f"keras.src.backend.{backend}"  # Newer releases put them under `ops`.
            owner = sys.modules.get(f"{package}.ops.{module}") or sys.modules[f"{package}.{module}"]
            for name, op in functions.items():
                wrap_any([owner], [name], partial(self._call, op))

    def _call(self, op: str, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if not context.recording:
            self.ran(op, leaves(args), result, {"equation": args[0]})
        return result

    def ran(self, op: str, inputs: Sequence[Any], output: Any, attributes: dict[str, Any]) -> None:
        if self._is_counted():
            shapes = [list(tensor.shape) for tensor in (*inputs, output)]
            self.add(_multiply_adds(op, shapes, attributes), output)

    def add(self, count: int, output: Any) -> None:
        if count and self._is_counted():
            log = self._stage.probe["layers"][self._stage.frame.spot.layers[0]]
            counts, dtype = log["multiply_adds"], dtype_of(output)
            counts[dtype] = counts.get(dtype, 0) + count
            log["products"] += 1

    def _is_counted(self) -> bool:
        stage = self._stage
        return bool(stage.frame.spot.layers) and not (
            self.paused or stage.backward or context.quiet
        )

    def returned(self, tensor: Any, size: int) -> None:
        if not (self.paused or self._counted.get(tensor)):
            self._counted.set(tensor, True)
            self._bytes += size

    def end_call(self) -> None:
        probe = self._stage.probe
        probe["activation_bytes"] = max(probe["activation_bytes"], self._bytes)
        self._bytes = 0


def _multiply_adds(op: str, shapes: list[list[int]], attributes: dict[str, Any]) -> int:
    *given, result = shapes
    if op.endswith("BackpropInput") or op == "Conv3DBackpropInputV2":  # sizes, kernel, input
        op, given = "ConvTranspose", given[:0:-1]
    if len(given) < 2:
        return 0
    (first, second), size = given[:2], math.prod(result)
    if op in ("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"):
        transposed = attributes.get("transpose_a") or attributes.get("adj_x")
        return size * math.prod(first[-2:-1] if transposed else first[-1:])
    if op in ("Conv", "Conv2D", "Conv3D"):
        return size * math.prod(second[:-1])
    if op == "DepthwiseConv2dNative":
        return size * math.prod(second[:-2])
    if op == "ConvTranspose":
        return math.prod(first) * math.prod(second[:-1])
    return size * _summed(attributes["equation"], first) if op == "Einsum" else 0


def _summed(equation: str | bytes, shape: list[int]) -> int:
    """How many elements of an einsum's first operand go into each of its result."""
    text = equation.decode() if isinstance(equation, bytes) else equation
    operands, arrow, result = text.replace(" ", "").partition("->")
    first, _, second = operands.partition(",")
    head, _, tail = first.partition("...")
    sizes = {**dict(zip(head, shape)), **dict(zip(reversed(tail), reversed(shape)))}
    return math.prod(n for x, n in sizes.items() if (x not in result if arrow else x in second))
