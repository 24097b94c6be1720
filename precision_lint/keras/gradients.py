"""Tracks each loss and gradient as scaled or not, from the tape to the optimizer."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING

from precision_lint.analysis import containers
from precision_lint.analysis.facts import Call
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Args, Bound, Function, Mapping, Method, Parts, Seq
from precision_lint.analysis.values import EMPTY, NONE, Const, Unknown, Value, join, one, unknown
from precision_lint.keras import optimizers
from precision_lint.keras.objects import Flow, Optimizer, Tape, Tensor, Traits, traits_of

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

SCALE_METHODS = ("get_scaled_loss", "scale_loss")
UNSCALE = "get_unscaled_gradients"
APPLY = "apply_gradients"
MEASURES = frozenset(
    {"clip_by_global_norm", "clip_by_norm", "clip_by_value", "clip_by_average_norm", "clip"}
    | {"global_norm", "norm"}
)
SMALLEST_MANUAL_SCALE = 8


def the_scale() -> Value:
    return one(Tensor(Traits("float32", flow=Flow("scale", 1))))


def tensors_in(value: Value, depth: int = 4) -> Value:
    """The tensors in a value, however they are nested in lists, pairs and dictionaries."""
    found = []
    for item, condition in value:
        if isinstance(item, Tensor):
            found.append(one(item).when(condition))
        elif isinstance(item, Seq) and depth:
            for parts, inner in item.parts.cases(Parts):
                found += [
                    tensors_in(v, depth - 1).when(inner).when(condition) for v in parts.values
                ]
        elif isinstance(item, Mapping) and depth:
            found += [tensors_in(v, depth - 1).when(condition) for v in item.cells.values()]
    return join(found) if found else EMPTY


def _may_flow(value: Value, depth: int = 4) -> bool:
    """Whether `flowing` can find anything. It seldom can, and this builds nothing."""
    for item, _ in value.options:
        if isinstance(item, Tensor):
            if item.traits.flow:
                return True
        elif isinstance(item, (Seq, Mapping)) and depth:
            for inner in item.contents():
                if _may_flow(inner, depth - 1):
                    return True
    return False


def flowing(value: Value) -> Value:
    if not _may_flow(value):
        return EMPTY
    return Value(tuple(option for option in tensors_in(value) if traits_of(option[0]).flow))


def carried(values: Sequence[Value], *, manual: bool = False) -> Value | None:
    """The result of computing something from losses or gradients, if there are any."""
    found = [flows for value in values if (flows := flowing(value)).options]
    if not found:
        return None
    manual = manual or len({flow.kind for flows in found for flow in flows_of(flows)}) > 1

    def carry(item: object) -> Value:
        flow = traits_of(item).flow
        assert flow is not None
        return one(Tensor(Traits(flow=flow._replace(touched=True, manual=flow.manual or manual))))

    return found[0].map(carry)


def flows_of(value: Value) -> list[Flow]:
    return [tensor.traits.flow for tensor in value.of(Tensor) if tensor.traits.flow]


def combined(name: str, items: Sequence[object], nodes: Sequence[ast.expr | None]) -> Flow | None:
    """The flow of `left * right` and the like."""
    flows = [traits_of(item).flow for item in items]
    present = [flow for flow in flows if flow is not None]
    if name not in ("multiply", "divide") or len(items) != 2:
        first = next((flow for flow in present if flow.kind != "scale"), None)
        disagree = len({flow.power for flow in present}) > 1
        return first and first._replace(touched=True, manual=first.manual or disagree)
    suspect = any(
        f is None and _may_be_scale(i, n) for f, i, n in zip(flows, items, nodes, strict=True)
    )
    if not present:
        return Flow("loss", manual=True) if suspect else None
    left, right = (flow.power if flow else 0 for flow in flows)
    power = left + right if name == "multiply" else left - right
    main = next((flow for flow in present if flow.kind != "scale"), None)
    if main is None:
        constant = all(
            flow or isinstance(item, Const) for flow, item in zip(flows, items, strict=True)
        )
        return Flow("scale" if constant else "loss", power, manual=not constant)
    if any(flow.kind == "scale" for flow in present):
        for measure in main.measured:
            measure.notes.add("allows for the scale")
        return main._replace(power=power, touched=True, native=True, measured=())
    return main._replace(touched=True, manual=main.manual or suspect or len(present) > 1)


def _may_be_scale(item: object, node: ast.expr | None) -> bool:
    if isinstance(item, Const):
        number = item.value
        large = isinstance(number, int | float) and number >= SMALLEST_MANUAL_SCALE
        if large or isinstance(node, ast.Constant):
            return large
    name = getattr(node, "id", None) or getattr(node, "attr", "")
    return "scal" in name.lower()


def measured(run: Run, api: Api, args: Args, site: Site) -> Value | None:
    """Clipping, or taking a norm."""
    found = flowing(args.first("t_list", "t", "tensor", "x"))
    if not any(flow.kind == "gradient" for flow in flows_of(found)):
        return None
    call = run.record(Call("measure", args, api), site)
    call.tensors = found
    adjusted = any(flowing(value).options for value in args.values()[1:])

    def note(item: object) -> Value:
        flow = traits_of(item).flow
        assert flow is not None
        noted = flow._replace(touched=True, measured=(*flow.measured, call))
        return one(Tensor(Traits(flow=noted)))

    if adjusted:
        call.notes.add("allows for the scale")
    return found.map(note)


def call(run: Run, api: Api, args: Args, site: Site) -> Value | None:
    if api.name in ("tf.GradientTape", "tf.autodiff.GradientTape"):
        return one(Tape(run.state.cells()))
    if api.name in ("tf.function", "tf.recompute_grad", "tf.custom_gradient") and args.positional:
        return args.positional[0]
    return None


def _event(run: Run, name: str, receiver: object, args: Args, given: Value, site: Site) -> Call:
    made = run.record(Call(name, args), site)
    made.receiver = one(receiver)
    made.scalers = optimizers.scalers(run, made.receiver)
    made.tensors = tensors_in(given).given(run.state.path)
    return made


def _scale(run: Run, method: Method, args: Args, site: Site) -> Value:
    loss = args.first("loss")
    native = method.name == "scale_loss"
    if loss.only(Const):
        return the_scale()
    made = _event(run, method.name, method.receiver, args, loss, site)
    if not run.keras.tapes:
        made.notes.add("outside the tape")

    def scale(item: object) -> Value:
        traits = traits_of(item)
        flow = traits.flow or Flow("loss")
        if flow.kind == "gradient" and run.keras.tapes:  # a loss with a gradient penalty in it
            flow = Flow("loss")
        flow = flow._replace(power=flow.power + 1, native=native or flow.native)
        flow = flow if flow.kind == "gradient" else flow._replace(kind="loss", scaled=made)
        return one(Tensor(Traits(traits.dtype, traits.policy, flow=flow)))

    return loss.map(scale)


def _gradient(run: Run, tape: object, args: Args, site: Site) -> Value:
    target = args.first("target")
    made = _event(run, "gradient", tape, args, target, site)
    murky = not isinstance(tape, Tape) or tape.murky or args.get(2, "output_gradients") is not None

    def take(item: object) -> Value:
        flow = traits_of(item).flow or Flow("loss")
        if flow.kind == "gradient":  # a loss with a gradient penalty in it
            flow = Flow("loss", manual=flow.power != 0)
        manual = flow.manual or (murky and flow.scaled is None)
        taken = Flow("gradient", flow.power, manual, flow.native, flow.scaled, made)
        return one(Tensor(Traits(flow=taken)))

    return target.map(take)


def _unscale(run: Run, receiver: object, args: Args, site: Site) -> Value:
    given = args.first("grads")
    made = _event(run, UNSCALE, receiver, args, given, site)

    def unscale(item: object) -> Value:
        flow = traits_of(item).flow or Flow("gradient", 1, manual=True)
        flow = flow._replace(power=flow.power - 1, unscaled=made, touched=False, native=False)
        return one(Tensor(Traits(flow=flow)))

    found = flowing(given)
    return (found if found.options else unknown()).map(unscale)


def _held(run: Run, value: Value) -> Value:
    """The gradients that were accumulated into these variables."""
    cells = [run.cells_of(tensor) for tensor in tensors_in(value).of(Tensor)]
    return join([found["holds"] for found in cells if found and "holds" in found] or [EMPTY])


def method(run: Run, method: Method, args: Args, site: Site) -> Value | None:
    receiver, name = method
    if name in SCALE_METHODS:
        return _scale(run, method, args, site)
    if name == UNSCALE:
        return _unscale(run, receiver, args, site)
    if name == "gradient" and len(args.values()) > 1:
        return _gradient(run, receiver, args, site)
    if name == APPLY or (name == "apply" and isinstance(receiver, Optimizer)):
        given = args.first("grads_and_vars", "grads")
        made = _event(run, APPLY, receiver, args, given, site)
        made.tensors = join([flowing(made.tensors), _held(run, given)])
        return unknown()
    if name == "minimize" and args.values():
        _event(run, name, receiver, args, EMPTY, site)
        return None
    if name in ("assign", "assign_add") and isinstance(receiver, Unknown):
        held, cells = carried(args.values()), run.cells_of(receiver, create=True)
        if held is not None and cells is not None:
            run.state.write(cells, "holds", held)
        return NONE
    if name in ("all_reduce", "reduce") and len(args.values()) > 1:
        run.record(Call("all_reduce", args), site)
        return carried(args.values()[1:])
    function = args.first("fn")
    if name in ("run", "experimental_run_v2") and function.has(Function, Bound):
        given_args = (args.get(1, "args") or NONE).only(Seq)
        known = given_args.exactly() if given_args else None
        passed = Args(known or (), more=known is None and args.get(1, "args") is not None)
        if (keywords := args.get(2, "kwargs")) is not None:
            containers.unpack_keywords(passed, keywords)
        return run.call(function, passed, site)
    return None
