"""Tracks each loss and gradient as scaled or not, from the tape to the optimizer."""

from typing import TypeVar

from precision_lint.frameworks.keras import control, events, optimizers
from precision_lint.frameworks.keras.context import FUNCTIONS, Context
from precision_lint.frameworks.keras.objects import Optimizer, Tape
from precision_lint.interpreter import containers
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Bound,
    Function,
    Method,
    Partial,
    Seq,
)
from precision_lint.interpreter.values import (
    EMPTY,
    NONE,
    Const,
    Unknown,
    Value,
    const,
    join,
    one,
    unknown,
)
from precision_lint.tensors.scaling import (
    GradientsApplied,
    GradientsMeasured,
    GradientsTaken,
    GradientsUnscaled,
    LossScaled,
    OptimizerCall,
    Scaling,
)
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import (
    Tensor,
    Variable,
    as_tensor,
    carried,
    flowing,
    scalings_of,
    tensors_in,
)
from precision_lint.workspace.modules import Site

MEASURES = frozenset(
    {"clip_by_global_norm", "clip_by_norm", "clip_by_value", "clip_by_average_norm", "clip"}
    | {"global_norm", "norm"}
)
_DIFFERENTIATED = Const("the gradient of")
"""Leads the arguments when it is the function from `jax.grad` that is called."""
_Step = TypeVar("_Step", bound=OptimizerCall)


def measured(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    """Clipping, or taking a norm."""
    found = flowing(args.first("t_list", "t", "tensor", "x"))
    if not any(flow.kind == "gradient" for flow in scalings_of(found)):
        return None
    call = keras.record(GradientsMeasured(args, api), site)
    call.tensors, call.recorded = found, bool(keras.tapes)
    call.allows_for_scale = any(flowing(value).options for value in args.values()[1:])

    def note(item: object) -> Value:
        flow = as_tensor(item).scaling
        assert flow is not None
        noted = flow._replace(touched=True, measured=(*flow.measured, call))
        return one(Tensor(scaling=noted))

    return found.map(note)


@FUNCTIONS.named("tf.GradientTape", "tf.autodiff.GradientTape")
def _tape(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    keras.vm.needs_context()
    return one(Tape(keras.vm.state.cells()))


@FUNCTIONS.named("tf.function")
def _graph_function(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    function = args.get(0, "func")
    if function is None:
        return one(Partial(one(api), args, site))
    for item in function.items:
        item = item.function.only(object) if isinstance(item, Partial) else item
        inner = item.function if isinstance(item, Bound) else item
        traced(keras, inner, args.get(1, "input_signature"), isinstance(item, Bound))
    return function


@FUNCTIONS.named("tf.recompute_grad", "tf.custom_gradient")
def _same_function(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    return args.positional[0] if args.positional else None


def traced(keras: Context, function: object, signature: Value | None, is_method: bool) -> None:
    if isinstance(function, Function):
        keras.vm.observe(events.Traced(function.site, signature is not None))
        control.sign(function, signature or NONE, is_method)


@FUNCTIONS.named("jax.grad", "jax.value_and_grad")
def _differentiated(keras: Context, api: Api, args: Args, site: Site) -> Value | None:
    if args.first().only(Const) != _DIFFERENTIATED:
        extra = args.get(None, "has_aux") or const(False)
        given = Args([one(_DIFFERENTIATED), args.first("fun"), extra])
        return one(Partial(one(api), given, site))
    vm, (_, function, extra, *rest) = keras.vm, args.positional
    vm.needs_context()
    tape = Tape(vm.state.cells())
    outer = vm.setting("_tape")
    vm.set("_tape", one(tape))
    result = vm.call(function, Args(rest, args.keywords, args.more), site)
    vm.set("_tape", outer)
    paired = extra.literal() is True
    loss = containers.item(vm, result, const(0)) if paired else result
    taken = _gradient(keras, Method(tape, "grad"), Args([loss]), site)
    if api.name.endswith("value_and_grad"):
        return vm.sequence([result, taken], tuple)
    return vm.sequence([taken, containers.item(vm, result, const(1))], tuple) if paired else taken


def last_backward(keras: Context) -> Value | None:
    """What `.grad` holds on the torch back end."""
    return keras.vm.settings.get("_grad")


def _event(keras: Context, made: _Step, method: Method, given: Value, site: Site) -> _Step:
    receiver, made.method = method
    keras.record(made, site).receiver = one(receiver)
    made.scalers = optimizers.scalers(keras, made.receiver)
    made.tensors = tensors_in(given).given(keras.vm.state.path)
    return made


def _scale(keras: Context, method: Method, args: Args, site: Site) -> Value:
    loss = args.first("loss")
    native = method.name == "scale_loss"
    if loss.only(Const):
        return optimizers.THE_SCALE
    made = _event(keras, LossScaled(args), method, loss, site)
    made.recorded = bool(keras.tapes) or "backward" in site.module.attributes
    for tensor, _ in halves(keras.vm, made.tensors, "float16"):
        made.float16_under = tensor.policy and tensor.policy.among(keras.origins)

    def scale(item: object) -> Value:
        old = as_tensor(item)
        flow = old.scaling or Scaling("loss")
        if flow.kind == "gradient" and keras.tapes:  # a loss with a gradient penalty in it
            flow = Scaling("loss")
        flow = flow._replace(power=flow.power + 1, native=native or flow.native)
        flow = flow if flow.kind == "gradient" else flow._replace(kind="loss", scaled=made)
        return one(old.bare()._replace(scaling=flow))

    return loss.map(scale)


def _gradient(keras: Context, method: Method, args: Args, site: Site) -> Value:
    target = args.first("target")
    made = _event(keras, GradientsTaken(args), method, target, site)
    tape = method.receiver
    made.saw_half = not isinstance(tape, Tape) or tape.saw_half
    unseen = (
        not isinstance(tape, Tape) or tape.incomplete or args.get(2, "output_gradients") is not None
    )

    source = (args.get(1, "sources") or NONE).only(Tensor)
    like = Tensor(source.dtype, source.policy) if source else Tensor()

    def take(item: object) -> Value:
        flow = as_tensor(item).scaling or Scaling("loss")
        if flow.kind == "gradient":  # a loss with a gradient penalty in it
            flow = Scaling("loss", manual=flow.power != 0)
        manual = flow.manual or (unseen and flow.scaled is None)
        taken = Scaling(
            "gradient", flow.power, manual, flow.native, flow.scaled, made, factors=flow.factors
        )
        return one(like._replace(scaling=taken))

    return target.map(take)


def _unscale(keras: Context, method: Method, args: Args, site: Site) -> Value:
    given = args.first("grads")
    made = _event(keras, GradientsUnscaled(args), method, given, site)

    def unscale(item: object) -> Value:
        flow = as_tensor(item).scaling or Scaling("gradient", 1, manual=True)
        flow = flow._replace(power=flow.power - 1, unscaled=made, touched=False, native=False)
        return one(Tensor(scaling=flow))

    found = flowing(given)
    return (found if found.options else unknown()).map(unscale)


def _held(value: Value) -> Value:
    """The gradients that were accumulated into these variables."""
    cells = [variable.cells for variable in tensors_in(value).of(Variable)]
    return join([found["holds"] for found in cells if found and "holds" in found] or [EMPTY])


def method(keras: Context, method: Method, args: Args, site: Site) -> Value | None:
    receiver, name = method
    if name in ("get_scaled_loss", "scale_loss"):
        return _scale(keras, method, args, site)
    if name == "get_unscaled_gradients":
        return _unscale(keras, method, args, site)
    if name == "gradient" and len(args.values()) > 1:
        return _gradient(keras, method, args, site)
    if name == "backward" and type(receiver) is Tensor and site.module.target == "keras3":
        keras.vm.needs_context()
        seen = Tape(keras.vm.state.cells())
        seen.saw_half, seen.incomplete = True, bool(args.values())
        taken = _gradient(keras, Method(seen, name), Args([one(receiver)]), site)
        keras.vm.state.write(keras.vm.settings, "_grad", taken)
        return NONE
    if name == "apply_gradients" or (
        name in ("apply", "stateless_apply") and isinstance(receiver, Optimizer)
    ):
        given = args.get(int(name == "stateless_apply"), "grads_and_vars", "grads") or unknown()
        made = _event(keras, GradientsApplied(args), method, given, site)
        made.tensors = join([flowing(made.tensors), _held(given)])
        return unknown()
    if name == "minimize" and args.values():
        _event(keras, events.Minimized(args), method, EMPTY, site)
        return None
    if name in ("assign", "assign_add") and isinstance(receiver, Unknown):
        if held := carried(args.values()):
            keras.vm.state.write(keras.vm.cells_of(receiver), "holds", held)
        return NONE
    if name in ("all_reduce", "reduce") and len(args.values()) > 1:
        keras.vm.observe(events.AllReduced(site))
        return carried(args.values()[1:])
    function = args.first("fn")
    if name in ("run", "experimental_run_v2") and function.has(Function, Bound, Partial):
        given_args = (args.get(1, "args") or NONE).only(Seq)
        known = given_args.exactly() if given_args else None
        passed = Args(known or (), more=known is None and args.get(1, "args") is not None)
        if (keywords := args.get(2, "kwargs")) is not None:
            containers.unpack_keywords(passed, keywords)
        return keras.vm.call(function, passed, site)
    return None
