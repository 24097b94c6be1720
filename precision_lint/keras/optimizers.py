"""Making and wrapping optimizers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from precision_lint.analysis.facts import Call
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Args, Class, Method
from precision_lint.analysis.values import NONE, Const, Unknown, Value, answer_to, const, one
from precision_lint.keras import gradients, symbols, vocabulary
from precision_lint.keras.objects import LossScale, Optimizer, Scaling, Tensor, Traits

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

_SCALE_ATTRIBUTES = ("loss_scale", "dynamic_scale", "initial_scale")


def scalers(run: Run, value: Value) -> Value:
    """The optimizers as they are now: one that has a `loss_scale_factor` appears as scaling."""

    def view(item: object) -> Value:
        cells = run.cells_of(item) if isinstance(item, Unknown) else None
        if cells is None or "loss_scale_factor" not in cells:
            return one(item)
        scaling = Optimizer(cells, "factor", item.made if isinstance(item, Optimizer) else None)
        scaling.source = item
        return cells["loss_scale_factor"].map(lambda f: one(item if f == Const(None) else scaling))

    return value.map(view).given(run.state.path)


def scaling_of(scale: object) -> Scaling:
    """How a legacy `loss_scale` argument scales."""
    if isinstance(scale, Const):
        return "none" if scale.value is None else "dynamic" if scale.value == "dynamic" else "fixed"
    if isinstance(scale, LossScale) and scale.kind != "LossScale":
        return "dynamic" if scale.kind == "DynamicLossScale" else "fixed"
    return "either"


def wrap(run: Run, inner: Value, scaling: Scaling, call: Call | None) -> Optimizer:
    made = Optimizer(run.state.cells(), scaling, call)
    made.inner = inner
    return made


def resolve(run: Run, value: Value) -> Value:
    """`optimizers.get`."""

    def get(item: object) -> Value:
        named = isinstance(item, Const) and isinstance(item.value, str)
        return one(_plain(run, None, Args()) if named else item)

    return value.map(get)


def _plain(run: Run, call: Call | None, args: Args, cls: Class | None = None) -> Optimizer:
    made = Optimizer(run.state.cells(), "none", call, cls)
    made.cells["loss_scale_factor"] = args.get(None, "loss_scale_factor") or NONE
    return made


def _is_optimizer(name: str) -> bool:
    home, _, last = name.rpartition(".")
    if home.startswith(("keras.optimizer", "tf.train")) and "schedule" not in home:
        return last in vocabulary.OPTIMIZERS.values() or last.endswith(("Optimizer", "OptimizerV2"))
    return False


def allocate(run: Run, base: Api, site: Site, cls: Class) -> Optimizer | LossScale | None:
    kind = base.symbol.kind if base.symbol else None
    if kind in symbols.SCALES:
        return LossScale(run.state.cells(), kind, site, cls)
    if kind == symbols.WRAPPER:
        return Optimizer(run.state.cells(), "either", None, cls)
    if not _is_optimizer(base.name):
        return None
    made = _plain(run, None, Args(), cls)
    run.record(Call("own optimizer", Args(), base), site).result = one(made)
    return made


def _wrapper(run: Run, api: Api, args: Args, site: Site) -> Value:
    assert api.symbol is not None
    call = run.record(Call(symbols.WRAPPER, args, api), site)
    inner = args.first("optimizer", "inner_optimizer", "opt")
    call.scalers = scalers(run, inner)
    second = args.get(1, "loss_scale", "dynamic")
    flag = second is not None and all(isinstance(c.value, bool) for c in second.of(Const))
    flag = flag and second is not None and not second.of(LossScale)
    legacy = api.symbol.legacy or "loss_scale" in args.keywords
    legacy = legacy or (len(args.positional) > 1 and not flag)
    if legacy and api.symbol.targets == {"keras3"}:
        legacy, second = False, None
    if legacy:
        call.notes.add("legacy arguments")

    def scaling(item: object) -> Scaling:
        if legacy:
            return "either" if item == Const(None) else scaling_of(item)
        return "either" if not isinstance(item, Const) else "dynamic" if item.value else "fixed"

    given = second or (one(Unknown()) if args.more else const("dynamic"))
    made = {kind: wrap(run, inner, kind, call) for kind in map(scaling, given.items)}
    call.result = given.map(lambda item: one(made[scaling(item)]))
    return call.result


def call(run: Run, api: Api, args: Args, site: Site) -> Value | None:
    kind = api.symbol.kind if api.symbol else api.name
    if kind == symbols.WRAPPER:
        return _wrapper(run, api, args, site)
    if kind in symbols.SCALES:
        scale = LossScale(run.state.cells(), kind, site)
        scale.args = args
        run.record(Call(kind, args, api), site).result = one(scale)
        return one(scale)
    if kind in (symbols.ENABLE_REWRITE, symbols.DISABLE_REWRITE):
        made = run.record(Call(kind, args, api), site)
        made.scalers = scalers(run, args.first("opt"))
        scale_given = args.get(1, "loss_scale") or const("dynamic")
        return scale_given.map(lambda i: one(wrap(run, args.first("opt"), scaling_of(i), made)))
    if kind == "keras.optimizers.get":
        return resolve(run, args.first("identifier"))
    if _is_optimizer(kind):
        made = run.record(Call("optimizer", args, api), site)
        made.result = one(_plain(run, made, args))
        return made.result
    return None


def method(run: Run, method: Method, args: Args, site: Site) -> Value | None:
    if isinstance(method.receiver, LossScale) and method.name == "__init__":
        method.receiver.args = args
        return NONE
    return None


def attribute(item: object, name: str) -> Value | None:
    if name == "iterations" and isinstance(item, Optimizer):
        return one(Tensor(Traits("int64", counts_to=math.inf)))
    if isinstance(item, Optimizer) and item.is_wrapper:
        if name in ("inner_optimizer", "_optimizer") and item.inner.options:
            return item.inner
        if name in _SCALE_ATTRIBUTES:
            return gradients.the_scale()
    return None


def has_method(run: Run, item: object, name: str, site: Site) -> Value | None:
    """`hasattr(item, name)` for a scaling method, which also tests the version of Keras."""
    keras3 = site.module.target == "keras3"
    if name == "scale_loss":
        return const(keras3, versioned=True)
    if keras3 and "scale_loss" in site.module.text:
        return const(False, versioned=True)
    run.record(Call("hasattr", Args([one(item), const(name)])), site)
    if isinstance(item, Optimizer):
        return const(item.is_wrapper)
    return answer_to(run.question(item).derive(("is a", (f"mp.{symbols.WRAPPER}",))))
