"""The dtypes that TensorFlow's functions and Keras's operations take and give."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from precision_lint.analysis.constants import combine
from precision_lint.analysis.facts import Operation
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Args, Instance, Method, Seq, sequence
from precision_lint.analysis.values import NONE, Const, Value, const, one, unknown
from precision_lint.keras import gradients, operations, vocabulary
from precision_lint.keras.objects import (
    DType,
    Float32,
    Head,
    Policy,
    Tensor,
    Traits,
    traits_of,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

Operands = Sequence[tuple["ast.expr | None", Value]]


def dtype_name(item: object) -> str | None:
    name = None
    if isinstance(item, DType):
        name = item.name
    elif isinstance(item, Const) and isinstance(item.value, str):
        name = item.value
    elif isinstance(item, Api) and item.name.startswith(("tf.", "numpy.")):
        name = item.name.rpartition(".")[2]
    name = vocabulary.DTYPE_ALIASES.get(name or "", name)
    return name if name in vocabulary.FLOATS or name in vocabulary.INTEGERS else None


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
        return one(Tensor(Traits(counts_to=_limit(args, site))))
    return None


def _node(site: Site, position: int, *names: str) -> ast.expr | None:
    call = site.node
    if not isinstance(call, ast.Call):
        return None
    if position < len(call.args):
        plain = not any(isinstance(arg, ast.Starred) for arg in call.args[: position + 1])
        return call.args[position] if plain else None
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def _operands(args: Args, site: Site, wanted: Sequence[operations.Parameter]) -> Operands:
    given = [(_node(site, at, *names), args.get(at, *names)) for at, names in wanted]
    return [(node, value) for node, value in given if value is not None]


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
        return _cast(run, api, name, args, site)
    if name in operations.CREATORS:
        return _create(run, api, name, args, site)
    if name in operations.COMBINING:
        operands = _operands(args, site, operations.COMBINING[name])
        promotes = api.name.startswith("keras.ops")
        return elementwise(run, operations.ALIASES.get(name, name), operands, site, args, promotes)
    if name in operations.JOINING:
        return _join(run, api, name, args, site)
    if name in operations.KEEPING or name in operations.MAPPING:
        return _map(run, api, name, args, site)
    if name in operations.NO_DATA:
        return unknown()
    return None if name == "cond" else gradients.carried(args.values())


def _record(run: Run, name: str, operands: Operands, site: Site, args: Args | None) -> Operation:
    made = Operation(name, operands, args)
    made.in_layer = bool(run.keras.calling)
    return run.record(made, site)


def extreme_of(item: object, site: Site) -> tuple[float, Site] | None:
    if isinstance(item, Const) and isinstance(item.value, int | float):
        return (item.value, site) if vocabulary.is_extreme(item.value) else None
    return traits_of(item).extreme


def _has_half(operands: Operands) -> bool:
    return any(traits_of(item).is_half for _, value in operands for item, _ in value.options)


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


def _cast(run: Run, api: Api, name: str, args: Args, site: Site) -> Value:
    value = args.first("x", "value")
    dtype = const("float32") if name == "cast_to_floatx" else args.get(1, "dtype") or NONE
    if name == "convert_to_tensor" and dtype.literal() is None:
        return value if value.of(Tensor) else gradients.carried([value]) or unknown()

    def cast(item: object, wanted: object) -> Value:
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

    result = combine([value, dtype], cast).given(run.state.path)
    if _has_half([(None, result)]):
        _record(
            run, "cast", _operands(args, site, [(0, ("x", "value"))]), site, args
        ).result = result
    return result


def _limit(args: Args, site: Site) -> float:
    """Where a range ends. An unknown end counts as far only if it looks like a length."""
    limit = args.get(1, "limit", "stop") or args.first("start")
    known = [c.value for c in limit.of(Const) if isinstance(c.value, int | float)]
    if known:
        return max(known)
    node = _node(site, 1, "limit", "stop") or _node(site, 0, "start")
    lengthy = node is not None and operations.LENGTH.search(site.module.source(node))
    return math.inf if lengthy else 0


def _is_float(value: Value | None) -> bool:
    if value is None:
        return False
    nested = value.only(Seq)
    if nested is not None:
        return any(_is_float(element) for element in nested.exactly() or ())
    return isinstance(value.literal(), float)


def _create(run: Run, api: Api, name: str, args: Args, site: Site) -> Value:
    position, default = operations.CREATORS[name]
    if api.name.startswith("keras.") and name in operations.KERAS_DTYPE_POSITIONS:
        position = operations.KERAS_DTYPE_POSITIONS[name]
    contents = _operands(args, site, operations.CONTENTS.get(name, ()))
    dtype = args.get(position, "dtype") or NONE
    counts_to = _limit(args, site) if name in ("range", "arange") else None

    def create(wanted: object) -> Value:
        if wanted != Const(None):
            made = _typed(run, wanted, Float32(site, "argument", api.name))
        elif default == "like":
            return _map(run, api, name, args, site)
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
    result = dtype.map(create).given(run.state.path)
    if _has_half([(None, result)]):
        made = _record(run, "create" if counts_to is None else "range", contents, site, args)
        made.result = result
        if counts_to is not None:
            made.operands = [(None, one(Tensor(Traits(counts_to=counts_to))))]
    return result


def _map(run: Run, api: Api, name: str, args: Args, site: Site) -> Value:
    """A function of one tensor whose result has the same dtype."""
    operands = _operands(args, site, [(0, operations.FIRST_NAMES)])
    if not operands:
        return unknown()
    if (
        name in operations.RANGE_SENSITIVE
        and api.name not in operations.UPCASTING
        and _has_half(operands)
    ):
        _record(run, name, operands, site, args).promotes = api.name.startswith("keras.ops")

    def apply(item: object) -> Value:
        old = traits_of(item)
        if not isinstance(item, Tensor):
            return gradients.carried([one(item)]) or one(Tensor(old))
        if name in operations.KEEPING:
            return one(Tensor(old))
        flow = None if name.endswith("_like") else old.flow and old.flow._replace(touched=True)
        new = Traits(old.dtype, old.policy, old.float32, (), old.heads + old.after, None, flow)
        new = new._replace(symbolic=old.symbolic, bounded=name in ("softmax", "zeros_like"))
        if name == "cumsum" and old.dtype in vocabulary.INTEGERS:
            new = new._replace(counts_to=math.inf)
        if name in vocabulary.SQUASHING and new.is_half and new.policy is not None:
            head = Head(name, site, new.policy, None)
            head.function, head.symbolic = api.name, old.symbolic
            new = new._replace(heads=(head,))
        return one(Tensor(new))

    result = operands[0][1].map(apply)
    return sequence(run, [result], exact=False) if name in operations.SPLITTING else result


def _join(run: Run, api: Api, name: str, args: Args, site: Site) -> Value:
    given = args.first("values", "xs", "tensors", "inputs", "x")
    elements = (seq.exactly() if (seq := given.only(Seq)) else None) or ()
    listed = _node(site, 0, "values", "xs", "tensors", "inputs", "x")
    nodes: Sequence[ast.expr | None] = [None] * len(elements)
    if isinstance(listed, ast.List | ast.Tuple) and len(listed.elts) == len(elements):
        nodes = listed.elts
    operands = list(zip(nodes, elements, strict=True))[:3] or [(None, gradients.tensors_in(given))]
    return elementwise(run, "concat", operands, site, args, api.name.startswith("keras.ops"))


def elementwise(
    run: Run,
    name: str,
    operands: Operands,
    site: Site,
    args: Args | None = None,
    promotes: bool = False,
) -> Value:
    """An operation whose operands must all have the dtype of its result."""
    if _has_half(operands):
        _record(run, name, operands, site, args).promotes = promotes
    nodes = [node for node, _ in operands]
    made: dict[Traits, Value] = {}

    def apply(*items: object) -> Value:
        every = [traits_of(item) for item in items]
        typed = [traits for traits in every if traits.dtype in vocabulary.FLOATS]
        lead = next((t for t in typed if t.is_half), typed[0] if typed else every[0])
        if len({traits.dtype for traits in typed}) > 1:
            lead = Traits("float32" if promotes else None)
        after = tuple(dict.fromkeys(h for traits in every for h in traits.heads + traits.after))
        _note_heads(run, name, items, site)
        shifted = name in ("add", "subtract") and len(items) == 2
        counters = [traits.counts_to for traits in every if traits.counts_to is not None]
        extremes = [
            found for item in items if (found := extreme_of(item, site)) and abs(found[0]) > 1
        ]
        result = Traits(
            lead.dtype,
            lead.policy,
            lead.float32,
            tuple(h for traits in every for h in traits.heads) if name == "concat" else (),
            after[-4:],
            flow=gradients.combined(name, items, nodes),
            symbolic=any(traits.symbolic for traits in every),
            counts_to=counters[0] if shifted and len(counters) == 1 else None,
            extreme=extremes[0] if name == "multiply" and extremes and not lead.is_half else None,
            bounded=name == "multiply" and any(traits.bounded for traits in every),
        )
        return made.get(result) or made.setdefault(result, one(Tensor(result)))

    values = [value for _, value in operands if value.options]
    return combine(values, apply) if len(values) == len(operands) > 0 else unknown()


def _note_heads(run: Run, name: str, items: Sequence[object], site: Site) -> None:
    for index, item in enumerate(items):
        traits = traits_of(item)
        if not traits.heads and not traits.after:
            continue
        others = [other for at, other in enumerate(items) if at != index]
        inside = bool(run.keras.calling) or traits.symbolic
        if (
            inside
            and name in ("multiply", "matmul")
            and not any(isinstance(o, Const) for o in others)
        ):
            for head in traits.heads:
                head.weighs = True
        for head in traits.heads + traits.after if traits.is_half else ():
            rivals = map(traits_of, others)
            if any(r.is_half and head not in r.heads + r.after for r in rivals):
                head.consumers.append(site)
