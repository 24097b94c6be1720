"""Making and wrapping optimizers."""

import math

from precision_lint.frameworks.keras import events, symbols, vocabulary
from precision_lint.frameworks.keras.context import FUNCTIONS, Context
from precision_lint.frameworks.keras.objects import LossScale, Optimizer, ScaleKind, Schedule
from precision_lint.interpreter import containers
from precision_lint.interpreter.objects import Api, Args, Class, Instance, Mapping, Method
from precision_lint.interpreter.values import (
    NONE,
    Const,
    Unknown,
    Value,
    answer_to,
    const,
    one,
    unknown,
)
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.scaling import Call, Scaling
from precision_lint.tensors.tensor import Tensor
from precision_lint.workspace.modules import Site

THE_SCALE = one(Tensor("float32", scaling=Scaling("scale", 1)))
_SCALE_ATTRIBUTES = ("loss_scale", "dynamic_scale", "initial_scale")


def scalers(keras: Context, value: Value) -> Value:
    """The optimizers as they are now: one that has a `loss_scale_factor` appears as scaling."""

    def view(item: object) -> Value:
        cells = item.cells if isinstance(item, Unknown) else None
        if cells is None or "loss_scale_factor" not in cells:
            return one(item)
        scaling = Optimizer(cells, "factor", item.made if isinstance(item, Optimizer) else None)
        return cells["loss_scale_factor"].map(lambda f: one(item if f == Const(None) else scaling))

    return value.map(view).given(keras.vm.state.path)


def kind_of(scale: object) -> ScaleKind:
    """How a legacy `loss_scale` argument scales."""
    if isinstance(scale, Const):
        return "none" if scale.value is None else "dynamic" if scale.value == "dynamic" else "fixed"
    if isinstance(scale, LossScale) and scale.kind != "LossScale":
        return "dynamic" if scale.kind == "DynamicLossScale" else "fixed"
    return "either"


def wrap(keras: Context, inner: Value, scaling: ScaleKind, call: Call | None) -> Optimizer:
    made = Optimizer(keras.vm.state.cells(), scaling, call)
    made.inner = inner
    return made


def resolve(keras: Context, value: Value, site: Site) -> Value:
    """`optimizers.get`."""

    def get(item: object) -> Value:
        if isinstance(item, Mapping) and (config := item.cells.get(Const("config"))):
            given, name = Args(), (item.cells.get(Const("class_name")) or NONE).literal()
            containers.unpack_keywords(given, config)
            kind = vocabulary.OPTIMIZERS.get(str(name).lower(), "Optimizer")
            api = keras.vm.vocabulary.api(f"tensorflow.keras.optimizers.{kind}")
            made = keras.record(events.OptimizerConfigured(given, api), site)
            made.result = one(_plain(keras, made, given))
            return made.result
        named = isinstance(item, Const) and isinstance(item.value, str)
        return one(_plain(keras, None, Args()) if named else item)

    return value.map(get)


def _plain(keras: Context, call: Call | None, args: Args, cls: Class | None = None) -> Optimizer:
    keras.vm.needs_context()
    made = Optimizer(keras.vm.state.cells(), "none", call, cls)
    made.cells["loss_scale_factor"] = args.get(None, "loss_scale_factor") or NONE
    return made


def _is_optimizer(name: str) -> bool:
    home, _, last = name.rpartition(".")
    if home.startswith(("keras.optimizer", "tf.train")) and "schedule" not in home:
        return last in vocabulary.OPTIMIZERS.values() or last.endswith(("Optimizer", "OptimizerV2"))
    return False


def allocate(keras: Context, base: Api, site: Site, cls: Class) -> Instance | None:
    kind = base.name.removeprefix("mp.")
    if _is_schedule(kind):
        return Schedule(keras.vm.state.cells(), cls)
    if kind in symbols.SCALES:
        return LossScale(keras.vm.state.cells(), kind, site, cls)
    if kind == symbols.WRAPPER:
        fixed = "check_finite" in cls.method_names and cls.find("dynamic") is not None
        keras.vm.needs_context()
        return Optimizer(keras.vm.state.cells(), "fixed" if fixed else "either", None, cls)
    return _plain(keras, None, Args(), cls) if _is_optimizer(base.name) else None


def constructed(keras: Context, made: Instance, site: Site) -> None:
    if isinstance(made, LossScale):
        made.site = site
    elif isinstance(made, Optimizer) and made.cls is not None:
        bases = [base for base in made.cls.order if isinstance(base, Api)]
        if made.is_wrapper:
            base = next(base for base in bases if base.name == f"mp.{symbols.WRAPPER}")
            event = keras.record(events.OwnWrapperMade(made.args, base), site)
            made.made, event.result, event.scalers = event, one(made), scalers(keras, made.inner)
        else:
            base = next(base for base in bases if _is_optimizer(base.name))
            keras.record(events.OwnOptimizerMade(Args(), base), site).result = one(made)


def _is_schedule(name: str) -> bool:
    return ".schedules." in name and name.rpartition(".")[2][0].isupper()


@FUNCTIONS.named(f"mp.{symbols.WRAPPER}")
def _wrapper(keras: Context, api: Api, args: Args, site: Site) -> Value:
    symbol = symbols.of(api)
    assert symbol is not None
    call = keras.record(events.WrapperMade(args, api), site)
    inner = args.first("optimizer", "inner_optimizer", "opt")
    call.scalers = scalers(keras, inner)
    second = args.get(1, "loss_scale", "dynamic")
    flag = second is not None and all(isinstance(c.value, bool) for c in second.of(Const))
    flag = flag and second is not None and not second.of(LossScale)
    legacy = symbol.legacy or "loss_scale" in args.keywords
    legacy = legacy or (len(args.positional) > 1 and not flag)
    if legacy and symbol.targets == {"keras3"}:
        legacy, second = False, None
    call.legacy_arguments = legacy

    def scaling(item: object) -> ScaleKind:
        if legacy:
            return "either" if item == Const(None) else kind_of(item)
        return "either" if not isinstance(item, Const) else "dynamic" if item.value else "fixed"

    given = second or (one(Unknown()) if args.more else const("dynamic"))
    made = {kind: wrap(keras, inner, kind, call) for kind in map(scaling, given.items)}
    call.result = given.map(lambda item: one(made[scaling(item)]))
    return call.result


@FUNCTIONS.named(*(f"mp.{kind}" for kind in symbols.SCALES))
def _loss_scale(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    scale = LossScale(keras.vm.state.cells(), api.name.removeprefix("mp."), site)
    scale.args = args
    keras.record(events.ScaleMade(args, api), site).result = one(scale)
    return one(scale)


@FUNCTIONS.named(f"mp.{symbols.DISABLE_REWRITE}")
def _disable_rewrite(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    keras.record(events.RewriteDisabled(args, api), site)
    return NONE


@FUNCTIONS.named(f"mp.{symbols.ENABLE_REWRITE}")
def _enable_rewrite(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    made = keras.record(events.RewriteEnabled(args, api), site)
    made.scalers = scalers(keras, args.first("opt"))
    scale = args.get(1, "loss_scale") or const("dynamic")
    return scale.map(lambda item: one(wrap(keras, args.first("opt"), kind_of(item), made)))


@FUNCTIONS.named("keras.optimizers.get", "keras.optimizers.deserialize")
def _by_identifier(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    return resolve(keras, args.first("identifier"), site)


def construct(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    """An optimizer or a schedule, of any class."""
    if _is_schedule(api.name):
        return one(Schedule(keras.vm.state.cells()))
    if not _is_optimizer(api.name.removeprefix("mp.")):
        return None
    plain = keras.record(events.OptimizerMade(args, api), site)
    plain.result = one(_plain(keras, plain, args))
    return plain.result


def method(keras: Context, method: Method, args: Args, site: Site) -> Value | None:
    if isinstance(method.receiver, LossScale) and method.name == "__init__":
        method.receiver.args = args
        return NONE
    if isinstance(own := method.receiver, Optimizer) and own.cls and method.name == "__init__":
        if own.is_wrapper:
            own.inner = args.first("inner_optimizer", "optimizer")
            own.args = Args((), {"initial_scale": args.get(1, "initial_scale") or unknown()})
        else:
            base = next(b for b in own.cls.order if isinstance(b, Api) and _is_optimizer(b.name))
            keras.record(events.OptimizerMade(args, base), site).result = one(own)
        return NONE
    return None


def attribute(item: Optimizer, name: str, site: Site) -> Value | None:
    if name == "iterations":
        return one(Tensor("int64", range=Range(0, math.inf, site, "positions")))
    if item.is_wrapper:
        if name in ("inner_optimizer", "_optimizer") and item.inner.options:
            return item.inner
        if name in _SCALE_ATTRIBUTES:
            return THE_SCALE
    return None


def has_method(keras: Context, item: object, name: str, site: Site) -> Value | None:
    """`hasattr(item, name)` for a scaling method, which also tests the version of Keras."""
    keras3 = site.module.target == "keras3"
    if name == "scale_loss":
        return const(keras3, versioned=True)
    if keras3 and keras.vm.workspace.has_word(site.module.path, "scale_loss"):
        return const(False, versioned=True)
    keras.record(events.MethodTest(Args()), site)
    if isinstance(item, Optimizer):
        return const(item.is_wrapper)
    return answer_to(keras.vm.question(item).derive(("is a", (f"mp.{symbols.WRAPPER}",))))
