"""What code can ask of a tensor or a dtype."""

import math

from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import Limits, Part
from precision_lint.interpreter.objects import Api, Args
from precision_lint.interpreter.values import Const, Number, Unknown, Value, const, one, unknown
from precision_lint.tensors import ranges
from precision_lint.tensors.dtypes import FLOAT16_MAX, FLOAT32_MAX, FLOATS, INTEGERS
from precision_lint.tensors.scaling import Scaling
from precision_lint.tensors.tensor import DType, Tensor, as_tensor

GRADIENT = Tensor(scaling=Scaling("gradient"))
_VIEWS = ("T", "mT", "H", "data")
_NEVER = frozenset(
    {"torch.jit.is_scripting", "torch.jit.is_tracing", "torch.onnx.is_in_onnx_export"}
    | {"torch.overrides.has_torch_function", "torch.overrides.has_torch_function_variadic"}
)
"""These are false in a program that simply runs."""
_FIXED = ("is_available", "is_bf16_supported", "device_count", "get_device_capability")


def dtype_name(item: object) -> str | None:
    if type(item) is DType:
        return item.name or None
    name = item.name.removeprefix("torch.") if type(item) is Api else ""
    return name if name in FLOATS or name in INTEGERS else None


def call(torch: Context, api: Api, args: Args) -> Value | None:
    name = api.name
    if name in _NEVER:
        return const(False)
    if name.endswith(_FIXED):
        return one(torch.vm.question(api))
    if name == "torch.is_floating_point" and torch.casts:
        # Code asks in order to follow that dtype, so what is not known is taken to have one.
        return args.first("input").map(lambda i: const(as_tensor(i).dtype not in INTEGERS))
    if name == "torch.device":
        return args.first("type").map(
            lambda item: one(item if type(item) is Const else _device(torch))
        )
    if name == "torch.finfo":
        return args.first("type").map(
            lambda item: one(Limits(dtype_name(item) if type(item) is Api else None))
        )
    if name == "torch.get_default_dtype":
        return torch.vm.setting("floats").map(
            lambda item: attribute(torch, item, "dtype") or unknown()
        )
    return None


def _device(torch: Context) -> Unknown:
    """A program is taken to compute on one device."""
    return torch.vm.question(torch.vm.vocabulary.api("torch.device")).derive("device")


def attribute(torch: Context, item: object, name: str) -> Value | None:
    if type(item) is Tensor or type(item) is Unknown:
        if name == "shape":
            return one(Part.SHAPE)
        if name == "grad":
            return one(GRADIENT)
    if type(item) is Tensor:
        if name == "dtype":
            return one(DType(item.dtype, item.policy)) if item.dtype else unknown()
        if name == "device":
            return one(_device(torch))
        return one(item) if name in _VIEWS else None
    if type(item) is Limits:
        return _limit(item.dtype, name)
    if name == "type" and type(item) is Const and isinstance(item.value, str):  # of a device
        return const(item.value.partition(":")[0])
    if name == "is_floating_point" and (dtype := dtype_name(item)):
        return const(dtype in FLOATS)
    return None


def _limit(dtype: str | None, name: str) -> Value:
    if dtype and name in ("min", "max"):
        largest = FLOAT16_MAX if dtype == "float16" else FLOAT32_MAX
        return const(-largest if name == "min" else largest)
    return one(Tensor(range=ranges.LOWEST if name == "min" else None, weak_dtype="float"))


def extent(key: object, of: Part = Part.SHAPE) -> Value:
    """The second axis, or the second last, is taken to count positions, as in a sequence."""
    long = of is Part.SHAPE and key in (Const(1), Const(-2))
    return one(Number(int, math.inf if long else 0)) if key else one(Part.SOME_AXES)


def method(item: object, name: str, args: Args) -> Value | None:
    if name == "size":
        axis = args.get(0, "dim")
        return axis.map(extent) if axis else one(Part.SHAPE)
    if type(item) is not Tensor:
        return None
    if name in ("numel", "dim"):
        return one(Number(int))
    if name == "is_floating_point" and item.dtype:
        return const(item.dtype in FLOATS)
    return unknown() if name in ("item", "tolist") else None
