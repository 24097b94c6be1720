"""Operations that choose their result's dtype: casts, and those that make a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from precision_lint.analysis.constants import combine
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Args, Seq
from precision_lint.analysis.values import NONE, Const, Value, const, one, unknown
from precision_lint.keras import gradients, operations, vocabulary
from precision_lint.keras.objects import DType, Float32, Policy, Tensor, Traits, traits_of
from precision_lint.keras.operands import (
    argument_node,
    dtype_name,
    extreme_of,
    has_half,
    operands_of,
    record,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


def _typed(run: Run, dtype: object, source: Float32) -> Value:
    """Traits for a dtype that the program asked for, as tensors."""
    name = dtype_name(dtype)
    if isinstance(dtype, DType):
        return one(Tensor(Traits(name, dtype.policy, after=dtype.after)))
    if name in vocabulary.HALF:

        def under(policy: object) -> Value:
            half = isinstance(policy, Policy) and policy.is_half
            return one(
                Tensor(Traits(name, policy if isinstance(policy, Policy) and half else None))
            )

        return run.keras.policy.map(under)
    return one(Tensor(Traits(name, float32=source if name == "float32" else None)))


def cast(run: Run, api: Api, name: str, args: Args, site: Site) -> Value:
    value = args.first("x", "value")
    dtype = const("float32") if name == "cast_to_floatx" else args.get(1, "dtype") or NONE
    if name == "convert_to_tensor" and dtype.literal() is None:
        return value if value.of(Tensor) else gradients.carried([value]) or unknown()

    def converted(item: object, wanted: object) -> Value:
        old = traits_of(item)
        upcast = old.dtype in vocabulary.HALF or (old.float32 and old.float32.how == "upcast")
        source = Float32(site, "upcast" if upcast else "cast", api.name)

        def carry(made: object) -> Value:
            new = traits_of(made)
            counts_to = None if new.dtype in vocabulary.HALF else old.counts_to
            kept = old._replace(dtype=new.dtype, policy=new.policy, float32=new.float32)
            kept = kept._replace(extreme=None if new.is_half else extreme_of(item, site))
            return one(Tensor(kept._replace(after=new.after, counts_to=counts_to, layer=None)))

        return _typed(run, wanted, source).map(carry)

    result = combine([value, dtype], converted).given(run.state.path)
    if has_half([(None, result)]):
        record(
            run, "cast", operands_of(args, site, [(0, ("x", "value"))]), site, args
        ).result = result
    return result


def range_limit(args: Args, site: Site) -> float:
    """Where a range ends. An unknown end counts as far only if it looks like a length."""
    limit = args.get(1, "limit", "stop") or args.first("start")
    known = [c.value for c in limit.of(Const) if isinstance(c.value, int | float)]
    if known:
        return max(known)
    node = argument_node(site, 1, "limit", "stop") or argument_node(site, 0, "start")
    lengthy = node is not None and operations.LENGTH.search(site.module.source(node))
    return math.inf if lengthy else 0


def _is_float(value: Value | None) -> bool:
    if value is None:
        return False
    nested = value.only(Seq)
    if nested is not None:
        return any(_is_float(element) for element in nested.exactly() or ())
    return isinstance(value.literal(), float)


def create(
    run: Run, api: Api, name: str, args: Args, site: Site, like: Callable[[], Value]
) -> Value:
    """`like` gives the result of a function such as `zeros_like` when it is given no dtype."""
    position, default = operations.CREATORS[name]
    if api.name.startswith("keras.") and name in operations.KERAS_DTYPE_POSITIONS:
        position = operations.KERAS_DTYPE_POSITIONS[name]
    contents = operands_of(args, site, operations.CONTENTS.get(name, ()))
    dtype = args.get(position, "dtype") or NONE
    counts_to = range_limit(args, site) if name in ("range", "arange") else None

    def made_as(wanted: object) -> Value:
        if wanted != Const(None):
            made = _typed(run, wanted, Float32(site, "argument", api.name))
        elif default == "like":
            return like()
        elif args.more or (default == "value" and not any(_is_float(v) for _, v in contents)):
            whole = counts_to is not None and not any(v.of(Tensor) for _, v in contents)
            follows = next((v for _, v in contents if v.of(Tensor)), None)
            if name == "fill" and follows is not None:
                return follows
            made = one(Tensor(Traits("int32" if whole else None)))
        elif default == "value" or "set_floatx" not in site.module.text or api.name[0] == "t":
            made = one(Tensor(Traits("float32", float32=Float32(site, "default", api.name))))
        else:
            made = one(Tensor(Traits()))
        return made.map(lambda item: one(Tensor(filled(traits_of(item)))))

    def filled(traits: Traits) -> Traits:
        if traits.is_half:
            return traits
        extreme = extreme_of(contents[0][1].only(Const), site) if len(contents) == 1 else None
        return traits._replace(counts_to=counts_to, extreme=extreme)

    if name == "Variable":
        counter = args.first("initial_value").literal() in (0, 1)
        return one(Tensor(Traits(counts_to=math.inf if counter else None)))
    result = dtype.map(made_as).given(run.state.path)
    if has_half([(None, result)]):
        made = record(run, "create" if counts_to is None else "range", contents, site, args)
        made.result = result
        if counts_to is not None:
            made.operands = [(None, one(Tensor(Traits(counts_to=counts_to))))]
    return result
