"""The dtypes that TensorFlow's functions and Keras's operations take and give."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Args, Instance, Method, sequence
from precision_lint.analysis.values import Value, const, one, unknown
from precision_lint.keras import arithmetic, creation, gradients, operations, vocabulary
from precision_lint.keras.objects import DType, Head, Tensor, Traits, traits_of
from precision_lint.keras.operands import (
    dtype_name,
    has_half,
    operands_of,
    record,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


def attribute(item: Tensor | DType, name: str) -> Value | None:
    if isinstance(item, DType):
        return one(item) if name in ("name", "base_dtype") else None
    traits = item.traits
    if name == "dtype" and traits.dtype is not None:
        return one(DType(traits.dtype, traits.policy, traits.heads + traits.after))
    return one(item) if name in ("values", "T") else None


def method(run: Run, method: Method, args: Args, site: Site) -> Value | None:
    if isinstance(method.receiver, Tensor) and method.name in ("numpy", "read_value", "value"):
        return gradients.carried([one(method.receiver)]) or unknown()
    return None


def foreign(run: Run, api: Api, args: Args, site: Site) -> Value | None:
    """NumPy's results are converted to the dtype of whatever tensor they meet."""
    if api.name == "numpy.finfo" and dtype_name(args.first().only(object)) == "float32":
        limits = Instance(run.state.cells())
        limits.cells["max"] = const(vocabulary.FLOAT32_MAX)
        limits.cells["min"] = const(-vocabulary.FLOAT32_MAX)
        return one(limits)
    if api.name == "numpy.arange":
        return one(Tensor(Traits(counts_to=creation.range_limit(args, site))))
    return None


def call(run: Run, api: Api, args: Args, site: Site) -> Value | None:
    home, _, last = api.name.rpartition(".")
    if home == "keras.losses" and last.islower() and last != "get":
        predicted = args.get(1, "y_pred") or unknown()
        return predicted.map(lambda item: one(Tensor(Traits(*traits_of(item)[:2]))))
    name = operations.short_name(api.name)
    if name is None:
        return None
    if name == "floatx":
        floatx_changed = "set_floatx" in site.module.text
        return unknown() if floatx_changed else const("float32")
    if name == "epsilon":
        return const(1e-7)
    if name in ("as_dtype", "standardize_dtype"):
        return args.first()
    if name in gradients.MEASURES and (found := gradients.measured(run, api, args, site)):
        return sequence(run, [found, found], tuple) if name == "clip_by_global_norm" else found
    if name in operations.CASTS:
        return creation.cast(run, api, name, args, site)
    if name in operations.CREATORS:
        return creation.create(
            run, api, name, args, site, partial(_map, run, api, name, args, site)
        )
    if name in operations.COMBINING:
        operands = operands_of(args, site, operations.COMBINING[name])
        promotes = api.name.startswith("keras.ops")
        return arithmetic.elementwise(
            run, operations.ALIASES.get(name, name), operands, site, args, promotes
        )
    if name in operations.JOINING:
        return arithmetic.joined(run, api, args, site)
    if name in operations.KEEPING or name in operations.MAPPING:
        return _map(run, api, name, args, site)
    if name in operations.NO_DATA:
        return unknown()
    return None if name == "cond" else gradients.carried(args.values())


def _map(run: Run, api: Api, name: str, args: Args, site: Site) -> Value:
    """A function of one tensor whose result has the same dtype."""
    operands = operands_of(args, site, [(0, operations.FIRST_NAMES)])
    if not operands:
        return unknown()
    if (
        name in operations.RANGE_SENSITIVE
        and api.name not in operations.UPCASTING
        and has_half(operands)
    ):
        record(run, name, operands, site, args).promotes = api.name.startswith("keras.ops")

    def apply(item: object) -> Value:
        old = traits_of(item)
        if not isinstance(item, Tensor):
            return gradients.carried([one(item)]) or one(Tensor(old))
        if name in operations.KEEPING:
            return one(Tensor(old))
        flow = None if name.endswith("_like") else old.flow and old.flow._replace(touched=True)
        new = Traits(old.dtype, old.policy, old.float32, (), old.heads + old.after, None, flow)
        new = new._replace(symbolic=old.symbolic, bounded=name in ("softmax", "zeros_like"))
        new = new._replace(clashed=True) if old.clashed else new
        if name == "cumsum" and old.dtype in vocabulary.INTEGERS:
            new = new._replace(counts_to=math.inf)
        if name in vocabulary.SQUASHING and new.is_half and new.policy is not None:
            head = Head(name, site, new.policy, None)
            head.function, head.symbolic = api.name, old.symbolic
            new = new._replace(heads=(head,))
        return one(Tensor(new))

    result = operands[0][1].map(apply)
    return sequence(run, [result], exact=False) if name in operations.SPLITTING else result
