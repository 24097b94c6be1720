"""What a program can ask about a tensor, a shape or a dtype."""

import math

from precision_lint.frameworks.keras.context import Context
from precision_lint.frameworks.keras.objects import Shape
from precision_lint.frameworks.keras.signatures import Signature
from precision_lint.interpreter.objects import Args
from precision_lint.interpreter.values import (
    Const,
    Number,
    Value,
    const,
    one,
    unknown,
)
from precision_lint.tensors.dtypes import FLOATS, INTEGERS, Untraced
from precision_lint.tensors.ranges import LOWEST, Range
from precision_lint.tensors.tensor import DType, Tensor, as_tensor


def attribute(item: Tensor | DType, name: str) -> Value | None:
    if isinstance(item, DType):
        if name == "size" and item.name in FLOATS:
            return const(int(item.name[-2:]) // 8)
        if name in ("is_floating", "is_integer"):
            whole = item.name in INTEGERS and item.name != "bool"
            return (
                const(item.name in FLOATS if name == "is_floating" else whole)
                if item.sure
                else None
            )
        if name in ("min", "max") and item.name in FLOATS:
            return one(Tensor(range=LOWEST if name == "min" else None, weak_dtype="float"))
        return one(item) if name in ("name", "base_dtype", "real_dtype", "as_numpy_dtype") else None
    if name == "dtype" and item.dtype is not None:
        return one(DType.of(item))
    if name == "dtype":
        return unknown(item.origin.reason if isinstance(item.origin, Untraced) else None)
    return one(item) if name in ("values", "T") else None


def extent(shape: Shape, key: object) -> Value:
    """The last axis is taken to count channels, and any other perhaps positions."""
    if key is None:
        return one(shape) if shape.is_tensor else unknown()
    long = isinstance(key, Const) and key.value != -1
    if shape.is_tensor:
        return one(Tensor("int32", range=Range(0, math.inf, None, "length") if long else None))
    return one(Number(int, math.inf if long else 0, optional=True))


def about(keras: Context, name: str, signature: Signature, args: Args) -> Value | None:
    """The functions that tell something about a tensor or a dtype."""
    if name == "is_tensor":
        return args.first().map(lambda item: const(True) if as_tensor(item).dtype else unknown())
    if name in ("as_dtype", "standardize_dtype"):
        return args.first()
    if name == "dtype":
        return args.first().map(lambda item: attribute(as_tensor(item), name) or unknown())
    if name in ("is_float_dtype", "is_int_dtype"):
        asked = "is_floating" if name == "is_float_dtype" else "is_integer"
        return args.first().map(
            lambda i: (isinstance(i, DType) and attribute(i, asked)) or unknown()
        )
    if name in ("shape", "int_shape"):
        dynamic = name == "shape" and ".ops." not in signature.name
        return one(Shape(dynamic)) if not signature.given(args, "out_type") else None
    return None
