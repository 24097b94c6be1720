"""Records the calls of scalers and optimizers, and what is done with gradients in between.

A scaler or optimizer that comes from out of sight is recognised by how it is used.
"""

import ast
import re
from collections.abc import Iterator

from precision_lint.frameworks.torch import events, guesses, modules, symbols, weights
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.libraries import FLAGS
from precision_lint.frameworks.torch.objects import (
    Module,
    Optimizer,
    Parameters,
    Scaler,
    State,
    identity,
)
from precision_lint.interpreter import containers
from precision_lint.interpreter.events import Guessed, Iteration
from precision_lint.interpreter.objects import Api, Args, Instance, Mapping, Method, Seq, within
from precision_lint.interpreter.values import NONE, Unknown, Value, const, one, unknown
from precision_lint.tensors.scaling import SMALLEST_MANUAL_SCALE, Scaling
from precision_lint.tensors.tensor import Tensor, as_tensor, scalings_of
from precision_lint.training.events import (
    Backward,
    Cleared,
    HalfWeights,
    Measured,
    Owners,
    Saved,
    Scaled,
    ScalerMade,
    ScalerUsed,
    Stepped,
    Unscaled,
    Updated,
)
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

MANUAL = one(Tensor(scaling=Scaling("loss", manual=True)))
_THE_SCALE = one(Tensor(weak_dtype="float", scaling=Scaling("scale", 1)))
_CLIPPING = ("clip_grad_norm_", "clip_grad_norm", "clip_grad_value_")
_SIZES = frozenset({"norm", "vector_norm", "mean", "std", "get_total_norm", "add_histogram"})
_ADAM_RATE = 1e-3
_CLAMPS = frozenset({"clamp_", "clip_"})
_OTHER_OPTIMIZERS = re.compile(
    r"(transformers|apex\.optimizers|bitsandbytes\.optim)\.\w*(Adam|SGD|LAMB)\w*"
)


def is_optimizer(api: Api) -> bool:
    ours = api.name.startswith("torch.optim.") and api.name.rpartition(".")[2][:1].isupper()
    others = "lr_scheduler" in api.name or "swa_utils" in api.name
    return (ours and not others) or bool(_OTHER_OPTIMIZERS.fullmatch(api.name))


def optimizer(torch: Context, args: Args, site: Site, name: str = "") -> Optimizer:
    """`name` is that of its class, unless that is the project's."""
    torch.vm.needs_context()
    made = Optimizer(torch.vm.state.cells(), site, torch.vm.iterations)
    made.cells[" parameters"] = args.first("params")
    made.plain = name.startswith("torch.optim.")
    rate = args.get(1, "lr") or (NONE if args.more else const(_ADAM_RATE))
    if "Adam" in name and isinstance(size := rate.literal(), float):
        made.step_size = size
    return made


def call(torch: Context, api: Api, args: Args, site: Site) -> Value | None:
    vm, name = torch.vm, symbols.current(api.name)
    last = name.rpartition(".")[2]
    if name == symbols.SCALER or (last == "ShardedGradScaler" and name.startswith("torch.")):
        made = Scaler(vm.state.cells())
        position = 4 if api.name in symbols.DEPRECATED else 5
        made.cells[" enabled"] = args.get(position, "enabled") or const(True)
        vm.record(ScalerMade(_acting(made)), site)
        return one(made)
    if is_optimizer(api):
        return one(optimizer(torch, args, site, name))
    if name.startswith(symbols.APEX):
        return _apex(torch, last, args, site)
    if name.startswith("torch.nn.utils.") and last in _CLIPPING:
        if not any(scalings_of(value) for value in args.rest().values()):
            vm.record(Measured(_owners(args.first("parameters")), True), site)
        return one(Tensor(scalar=True))
    if name == "torch.autograd.backward":
        for item in containers.element_of(vm, args.first("tensors")).items[:1]:
            _backward(torch, item if args.first().has(Seq) else args.first().items[0], site)
        return NONE
    _note_saving(torch, last, args, site)
    _note_measure(torch, last, args.values(), site)
    return None


def _apex(torch: Context, name: str, args: Args, site: Site) -> Value:
    vm = torch.vm
    level = (args.get(3, "opt_level") or const("O1")).literal()
    vm.record(events.ApexCall(name, None if level is ... or args.more else level), site)
    if name != "initialize":
        return MANUAL if name == "scale_loss" else unknown()
    given = args.first("models")
    models = given.map(lambda i: one(modules.allocate(torch, "") if type(i) is Unknown else i))
    optimizers = args.get(1, "optimizers")
    return vm.sequence([models, optimizers], tuple) if optimizers else models


def _acting(scaler: Unknown) -> Unknown | None:
    """A scaler that is switched off passes everything through."""
    enabled = scaler.cells[" enabled"].literal() if isinstance(scaler, Scaler) else True
    return identity(scaler) if enabled else None


def _receiver(site: Site) -> ast.AST | None:
    return site.receiver.node if site.receiver else None


def method(torch: Context, method: Method, args: Args, site: Site) -> Value | None:
    vm, (receiver, name) = torch.vm, method
    if name == "backward" and isinstance(receiver, Tensor | Unknown):
        # Given the loss, it is a library's, which sees to the scaling.
        if isinstance(receiver, Tensor) or not (args.positional or isinstance(receiver, Instance)):
            _backward(torch, receiver, site)
            return NONE
        vm.record(Backward(None, manual=True), site)
    if name == "clip_grad_norm_" and (
        type(receiver) is Module or guesses.MODEL.fits_part_of(_receiver(site))
    ):
        vm.record(Measured(None, True), site)  # FSDP's method
    _note_measure(torch, name, [one(receiver), *args.values()], site)
    _note_saving(torch, name, args, site)
    if not isinstance(receiver, Unknown):
        return None
    if type(receiver) is Unknown and name in ("unscale_", "scale", "step"):
        named = name == "unscale_" or guesses.SCALER.fits_part_of(_receiver(site))
        if named and len(args.values()) == 1:
            torch.scalers.add(receiver)
            vm.observe(Guessed(site, "this is a scaler"))
    if isinstance(receiver, Scaler) or receiver in torch.scalers:
        return _of_scaler(torch, receiver, name, args, site)
    if name == "zero_grad":
        torch.cleared.add(receiver)
        vm.record(Cleared(None, *_described(one(receiver))), site)
        return NONE
    is_optimizer = isinstance(receiver, Optimizer) or (
        name == "step" and type(receiver) is Unknown and receiver in torch.cleared
    )
    is_open = not is_optimizer and type(receiver) is Unknown and name in ("step", "state_dict")
    if is_open and (is_optimizer := _is_named_so(site)):
        vm.observe(Guessed(site, "this is an optimizer"))
    if is_optimizer:
        if name == "step":
            _step(torch, None, one(receiver), site)
            return NONE if not args.values() else None
        if name == "state_dict":
            vm.needs_context()
            return one(State(receiver, site))
    return None


def _is_named_so(site: Site) -> bool:
    """In `self.optimizers["critic"].step()`, the last name is `optimizers`."""
    last = _receiver(site)
    while isinstance(last, ast.Subscript | ast.Call):
        if isinstance(last, ast.Subscript) and guesses.OPTIMIZER.fits_part_of(last.slice):
            return True
        last = last.func if isinstance(last, ast.Call) else last.value
    name = last.attr if isinstance(last, ast.Attribute) else "".join(syntax.dotted(last))
    return guesses.OPTIMIZER.fits(name)


def _of_scaler(torch: Context, scaler: Unknown, name: str, args: Args, site: Site) -> Value:
    vm, acting = torch.vm, _acting(scaler)
    if name == "step":
        _step(torch, acting, args.first("optimizer"), site)
    elif acting is None:
        return args.first() if name == "scale" else unknown()
    elif name == "scale":
        vm.record(Scaled(acting), site)
        scaled = Scaling("loss", 1, factors=(acting,))
        return args.first("outputs").map(
            lambda item: one(as_tensor(item)._replace(scaling=scaled, weak_dtype=""))
        )
    elif name == "unscale_":
        vm.record(Unscaled(acting, *_described(args.first("optimizer"))), site)
    elif name == "update":
        vm.record(Updated(acting), site)
    elif name == "is_enabled":
        return scaler.cells[" enabled"] if isinstance(scaler, Scaler) else vm.derived(scaler, name)
    else:
        vm.record(ScalerUsed(acting, name), site)
    return _THE_SCALE if name == "get_scale" else unknown()


def _backward(torch: Context, loss: object, site: Site) -> None:
    scaling = as_tensor(loss).scaling
    scaler = scaling.factors[0] if scaling and scaling.power and scaling.factors else None
    is_named_so = guesses.SCALED.fits(*syntax.dotted(_receiver(site)))
    factors = list(_factors(site))
    is_open = not as_tensor(loss).dtype or not all(map(syntax.is_literal, factors))
    manual = bool(scaling) or (is_named_so and is_open) or any(map(_may_be_a_scale, factors))
    torch.vm.record(Backward(scaler, manual and not scaler), site)


def _factors(site: Site) -> Iterator[ast.expr]:
    """What a loss is the product of, where `backward` is called or where it is last assigned."""
    loss = _receiver(site)
    products: list[ast.AST | None] = [loss]
    for target in variables.reaching(site.at(loss)) if isinstance(loss, ast.Name) else ():
        statement = site.at(target).parent
        products.append(statement.value if isinstance(statement, ast.Assign) else statement)
    for product in products:
        match product:
            case ast.BinOp(left, ast.Mult(), right):
                yield from (left, right)
            case ast.AugAssign(_, ast.Mult(), factor):
                yield factor


def _may_be_a_scale(factor: ast.expr) -> bool:
    match factor:
        case ast.Constant(int(number) | float(number)):
            return number >= SMALLEST_MANUAL_SCALE
        case ast.BinOp(op=ast.Pow()):
            return True
    return guesses.SCALED.fits(*syntax.dotted(factor))


def _step(torch: Context, scaler: Unknown | None, given: Value, site: Site) -> None:
    vm, trainer = torch.vm, torch.trainer

    def through(precision: object) -> Value:
        owned = identity(trainer) if trainer and precision == FLAGS["fp16"] else None
        acting = owned or scaler
        vm.record(Stepped(acting, *_described(given), _halved(torch, given), torch.regions), site)
        if owned:
            vm.record(Updated(owned), site)
        return NONE

    vm.each(trainer.precision if trainer else NONE, through)


def _described(given: Value) -> tuple[frozenset[Unknown], Owners, tuple[Iteration, ...] | None]:
    names = frozenset(identity(item) for item in given.of(Unknown))
    known = [item for item in given.live if isinstance(item, Optimizer)]
    if not known or len(known) < len(given.live):
        return names, None, None
    owners = [_owners(each.cells[" parameters"]) for each in known]
    every = None if None in owners else frozenset().union(*filter(None, owners))
    return names, every, known[0].iterations


def _owners(parameters: Value) -> Owners:
    found = parameters.only(Parameters)
    module = found and found.cells["module"].only(Module)
    return frozenset(map(identity, weights.submodules(module))) if module else None


def _halved(torch: Context, given: Value) -> list[HalfWeights]:
    """Under a library's trainer, its launcher may have been told to keep master weights."""
    return [
        half._replace(optimizer=each.site, step_size=each.step_size)
        if each.plain and not torch.trainer
        else half
        for each in given.given(torch.vm.state.path).of(Optimizer)
        for half in weights.trained(torch, each.cells[" parameters"])
    ]


def _note_measure(torch: Context, name: str, values: list[Value], site: Site) -> None:
    if name not in _SIZES and name not in _CLAMPS:
        return
    tensors = [
        item for item in within(v for v in values if v.has(Tensor, Seq)) if type(item) is Tensor
    ]
    if any(tensor.scaling and tensor.scaling.kind == "gradient" for tensor in tensors):
        tested = syntax.identifiers(getattr(site.statement, "test", site.statement))
        if tested.isdisjoint(("isfinite", "isnan", "isinf")):
            torch.vm.record(Measured(None, name in _CLAMPS), site)


def _note_saving(torch: Context, name: str, args: Args, site: Site) -> None:
    if not guesses.SAVING.fits(name):
        return
    items = list(within(value for value in args.values() if value.has(State, Mapping, Seq)))
    note_unseen(torch, [one(item) for item in items], site)
    for state in (item for item in items if type(item) is State):
        torch.vm.record(Saved(None, *_described(one(state.optimizer)), site), state.site)


def note_unseen(torch: Context, values: list[Value], site: Site) -> None:
    """Code out of sight may do anything with a scaler."""
    for item in (item for value in values for item in value.of(Unknown)):
        if isinstance(item, Scaler) or item in torch.scalers:
            torch.vm.record(ScalerUsed(identity(item)), site)
