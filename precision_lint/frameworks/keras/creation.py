"""Operations that choose their result's dtype: casts, and those that make a tensor."""

import math
from collections.abc import Sequence

from precision_lint.frameworks.keras import signatures, vocabulary
from precision_lint.frameworks.keras.context import Context
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.interpreter.framework import Operands
from precision_lint.interpreter.objects import Api, Args, Seq
from precision_lint.interpreter.values import NONE, Const, Value, const, one, unknown
from precision_lint.tensors import operations
from precision_lint.tensors.dtypes import HALF, Written
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.tensor import DType, Tensor, Variable, as_tensor, carried
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


def operands_of(args: Args, site: Site, wanted: Sequence[signatures.Parameter]) -> Operands:
    given = [(syntax.argument(site.node, at, *names), args.get(at, *names)) for at, names in wanted]
    return [(site.at(node) if node else None, value) for node, value in given if value is not None]


def typed(keras: Context, dtype: object, origin: Written | None) -> Value:
    """Tensors of a dtype that the program asked for."""
    name = vocabulary.dtype_name(dtype)
    if isinstance(dtype, DType):
        return one(Tensor(name, dtype.policy, follows=dtype.follows))
    if name not in HALF:
        return one(Tensor(name, None, origin if name else as_tensor(dtype).origin))

    def under(policy: object) -> Value:
        half = isinstance(policy, Policy) and policy.is_half
        return one(
            Tensor(name, policy.anonymous if isinstance(policy, Policy) and half else None, origin)
        )

    return keras.policy.map(under)


def cast(keras: Context, api: Api, name: str, args: Args, site: Site) -> Value:
    operand = operands_of(args, site, [(0, ("x", "value"))]) or [(None, unknown())]
    value = operand[0][1]
    dtype = const("float32") if name == "cast_to_floatx" else args.get(1, "dtype") or NONE
    if name == "convert_to_tensor" and dtype.literal() is None:
        return value if value.has(Tensor) else carried([value]) or unknown()
    wanted = dtype.map(lambda item: typed(keras, item, Written(site, "cast", api.name)))
    return operations.converting(keras.vm, operand, wanted, site, api.name)


def counted(args: Args, site: Site) -> Range:
    """An end that is not a constant counts as far only if it is the length of a leading axis."""
    limit = args.get(1, "limit", "stop") or args.first("start")
    ends = [as_tensor(item, site).range for item in limit.items]
    return Range(0, max((end.high for end in ends if end), default=0), site, "positions")


def _is_float(value: Value) -> bool:
    nested = value.only(Seq)
    if nested is not None:
        return any(map(_is_float, nested.exactly() or ()))
    return isinstance(value.literal(), float)


def variable(keras: Context, args: Args, site: Site) -> Value:
    counter = args.first("initial_value").literal() in (0, 1)
    span = Range(0, math.inf, site, "positions") if counter else None
    return one(Variable(keras.vm.state.cells(), Tensor(range=span)))


def create(keras: Context, api: Api, name: str, args: Args, site: Site, like: Value) -> Value:
    """`like` is the result of a function such as `zeros_like` when it is given no dtype."""
    vm, (position, default) = keras.vm, signatures.CREATORS[name]
    if api.name.startswith("keras.") and name in signatures.KERAS_DTYPE_POSITIONS:
        position = signatures.KERAS_DTYPE_POSITIONS[name]
    contents = operands_of(args, site, signatures.CONTENTS.get(name, ()))
    span = counted(args, site) if name in ("range", "arange") else None
    if len(contents) == 1 and span is None:
        span = as_tensor(contents[0][1].only(Const), site).range
        span = span if span and span.extreme else None

    def made_as(wanted: object) -> Value:
        follows = next((value for _, value in contents if value.has(Tensor)), None)
        if wanted != Const(None):
            made = typed(keras, wanted, Written(site, "argument", api.name))
        elif default == "like":
            return like
        elif args.more or (default == "value" and not any(_is_float(v) for _, v in contents)):
            if name == "fill" and follows is not None:
                return follows
            sized = follows is None or all(t.dtype == "int32" for t in follows.of(Tensor))
            made = one(Tensor("int32" if name in ("range", "arange") and sized else None))
        elif default == "value" or api.name[0] == "t" or keras.floatx.literal() == "float32":
            made = one(Tensor("float32", None, Written(site, "default", api.name)))
        else:
            made = one(Tensor())
        return made.map(
            lambda t: one(t if as_tensor(t).is_half else as_tensor(t)._replace(range=span))
        )

    result = (args.get(position, "dtype") or NONE).map(made_as).given(vm.state.path)
    if span is not None and span.kind == "positions":
        operations.note_positions(vm, one(Tensor(range=span)), result, site)
    elif contents:
        half = list(operations.halves(vm, result, "float16"))
        operations.note_conversions(vm, "create", contents, half, site)
    return result
