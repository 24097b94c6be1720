"""The dtypes that TensorFlow's functions and Keras's operations take and give."""

import ast
import math

from precision_lint.frameworks.keras import creation, gradients, signatures, vocabulary
from precision_lint.frameworks.keras.context import Context
from precision_lint.frameworks.keras.creation import operands_of
from precision_lint.frameworks.keras.objects import Shape
from precision_lint.interpreter.framework import Operands
from precision_lint.interpreter.objects import Api, Args, Instance, Seq
from precision_lint.interpreter.values import EMPTY, NONE, Const, Value, const, one, unknown
from precision_lint.tensors import observations, operations
from precision_lint.tensors.dtypes import FLOAT32_MAX, FLOATS, HALF, INTEGERS, Untraced
from precision_lint.tensors.ranges import LENGTH, SHARES, Range
from precision_lint.tensors.tensor import (
    SQUASHING,
    DType,
    Producer,
    Tensor,
    Variable,
    as_tensor,
    carried,
    tensors_in,
)
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


def attribute(item: Tensor | DType, name: str) -> Value | None:
    if isinstance(item, DType):
        if name == "size" and item.name in FLOATS:
            return const(int(item.name[-2:]) // 8)
        return one(item) if name in ("name", "base_dtype") else None
    if name == "dtype" and item.dtype is not None:
        return one(DType(item.dtype, item.policy, item.heads + item.follows))
    if name == "dtype":
        return unknown(item.origin.reason if isinstance(item.origin, Untraced) else None)
    return one(item) if name in ("values", "T") else None


def extent(key: object) -> Value:
    """The last axis is taken to count channels, and any other perhaps positions."""
    if not isinstance(key, Const):
        return unknown()
    return unknown() if key.value == -1 else one(Tensor("int32", range=LENGTH))


def foreign(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    """NumPy's results are converted to the dtype of whatever tensor they meet."""
    if api.name == "numpy.finfo" and vocabulary.dtype_name(args.first().only(object)) == "float32":
        limits = Instance(keras.vm.state.cells())
        limits.cells.update({"max": const(FLOAT32_MAX), "min": const(-FLOAT32_MAX)})
        return one(limits)
    if api.name == "numpy.arange":
        return one(Tensor(range=creation.counted(args, site)))
    if api.name in (
        "builtins.float",
        "builtins.int",
        "builtins.abs",
        "builtins.max",
        "builtins.min",
    ):
        return carried([args.first()])
    return None


def call(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    home, _, last = api.name.rpartition(".")
    if home == "keras.losses" and last.islower() and last != "get":
        predicted = args.get(1, "y_pred") or unknown()
        return predicted.map(lambda item: one(Tensor(*as_tensor(item)[:2])))
    name = signatures.short_name(api.name)
    if name is None:
        return None
    if name in ("floatx", "epsilon"):
        return keras.floatx if name == "floatx" else const(1e-7)
    if name == "is_tensor":
        return args.first().map(lambda item: const(True) if as_tensor(item).dtype else unknown())
    if name in ("as_dtype", "standardize_dtype"):
        return args.first()
    if name in gradients.MEASURES and (found := gradients.measured(keras, api, args, site)):
        return keras.vm.sequence([found, found], tuple) if name == "clip_by_global_norm" else found
    if name in signatures.CASTS:
        return creation.cast(keras, api, name, args, site)
    if name == "Variable":
        return creation.variable(keras, args, site)
    if name in signatures.CREATORS:
        like = _map(keras, api, name, args, site) if name.endswith("_like") else EMPTY
        return creation.create(keras, api, name, args, site, like)
    if name in signatures.COMBINING or name in signatures.JOINING:
        joins = name in signatures.JOINING
        operands = (
            _members(args, site) if joins else operands_of(args, site, signatures.COMBINING[name])
        )
        name = "concat" if joins else signatures.ALIASES.get(name, name)
        return combining(keras, name, operands, site, api.name.startswith("keras.ops"))
    if name in signatures.KEEPING or name in signatures.MAPPING:
        return _map(keras, api, name, args, site)
    if name in signatures.NO_DATA:
        return one(Shape()) if name.endswith("shape") else unknown()
    return None if name == "cond" else carried(args.values())


def _members(args: Args, site: Site) -> Operands:
    names = "values", "xs", "tensors", "inputs", "x"
    given, listed = args.first(*names), syntax.argument(site.node, 0, *names)
    elements = (seq.exactly() if (seq := given.only(Seq)) else None) or ()
    places: list[Site | None] = [None] * len(elements)
    if isinstance(listed, ast.List | ast.Tuple) and len(listed.elts) == len(elements):
        places = [site.at(node) for node in listed.elts]
    return list(zip(places, elements, strict=True))[:3] or [(None, tensors_in(given))]


def combining(keras: Context, name: str, operands: Operands, site: Site, promotes: bool) -> Value:
    if not operands or not all(value.options for _, value in operands):
        return unknown()
    recording = bool(keras.tapes)
    if recording and any(any(operations.halves(keras.vm, v, *HALF)) for _, v in operands):
        keras.note_half_work(site)
    return operations.combining(
        keras.vm, name, operands, site, promotes=promotes, inside=keras.inside, recording=recording
    )


def _note_reduction(keras: Context, name: str, operand: Value, args: Args, site: Site) -> None:
    vm, half = keras.vm, list(operations.halves(keras.vm, operand, "float16"))
    if name == "l2_normalize":
        epsilon = args.get(2, "epsilon") or const(signatures.L2_EPSILON)
        operations.note_conversions(vm, name, [(None, epsilon)], half, site)
    axis = args.get(signatures.AXIS_POSITIONS.get(name, 1), "axis", "axes") or NONE
    several = (listed := axis.only(Seq)) is not None and len(listed.exactly() or ()) > 1
    for tensor, _ in half if not args.more and (several or axis.literal() is None) else ():
        if tensor.policy is not None and tensor.range != SHARES:
            vm.observe(observations.WideReduction(site, name, several, tensor.policy))


def _map(keras: Context, api: Api, name: str, args: Args, site: Site) -> Value:
    """A function of one tensor whose result has the same dtype."""
    operand = args.get(0, *signatures.FIRST_NAMES)
    if operand is None:
        return unknown()
    operand = operations.narrowed(keras.vm, operand)
    if name in signatures.RANGE_SENSITIVE and api.name not in signatures.UPCASTING:
        _note_reduction(keras, name, operand, args, site)

    def apply(item: object) -> Value:
        old = as_tensor(item)
        if not isinstance(item, Tensor | Variable):
            return carried([one(item)]) or one(old)
        if name in signatures.KEEPING:
            return one(old)
        scaling = (
            None if name.endswith("_like") else old.scaling and old.scaling._replace(touched=True)
        )
        span = SHARES if name in ("softmax", "zeros_like") else None
        if name == "cumsum" and old.dtype in INTEGERS:
            span = Range(0, math.inf, site, "positions")
        holds: tuple[Producer, ...] = ()
        if name in SQUASHING and old.is_half and old.policy is not None:
            holds = (Producer(site, name, old.policy, function=api.name, symbolic=old.symbolic),)
        return one(
            Tensor(*old[:3], span, scaling, holds, (old.heads + old.follows)[-4:], old.symbolic)
        )

    result = operand.map(apply)
    return keras.vm.sequence([result], exact=False) if name in signatures.SPLITTING else result
