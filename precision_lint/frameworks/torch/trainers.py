"""What Accelerate, Lightning and transformers' `Trainer` do once they are told a precision.

accelerator = Accelerator(mixed_precision="fp16")       it owns a scaler
model, optimizer = accelerator.prepare(model, optimizer)    `forward` runs under autocast
accelerator.backward(loss)                              Scaled, Backward
accelerator.clip_grad_norm_(weights, 1.0)               Unscaled
optimizer.step()                                        Stepped, Updated
"""

from precision_lint.frameworks.torch import conversions, libraries, weights
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.libraries import FLAGS, Library, Precision
from precision_lint.frameworks.torch.objects import Module, Parameters, Trainer, identity
from precision_lint.interpreter.branches import truth
from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.objects import Api, Args, Method
from precision_lint.interpreter.values import NONE, Const, Unknown, Value, const, one, unknown
from precision_lint.training.events import (
    Backward,
    Delegated,
    Region,
    Scaled,
    ScalerUsed,
    Stepped,
    Unscaled,
)
from precision_lint.workspace.modules import Site

_MODEL = " model"
_MASTERING = frozenset({"deepspeed", "fsdp", "strategy", "deepspeed_plugin", "fsdp_plugin"})
"""With one of these keywords, the library may keep float32 copies of half weights."""


def call(torch: Context, api: Api, args: Args, site: Site) -> Value | None:
    package, name = api.name.partition(".")[0], api.name.rpartition(".")[2]
    library = libraries.BY_CLASS.get(name)
    if library and package in library.packages:
        given = args.get(None, library.keyword) or NONE
        made = _made(torch, library, given.map(lambda i: _precision(library, i)), args, site)
        if library.keyword in args.keywords:
            made.cells[library.keyword] = given
        return one(made)
    if package != "transformers":
        return None
    if name in libraries.TRAINING_ARGUMENTS:
        flags = [(args.get(None, f) or NONE).map(lambda i: truth(torch.vm, i)) for f in FLAGS]
        return one(_made(torch, None, combine(flags, _flagged), args, site))
    arguments = (args.get(1, "args") or NONE).only(Trainer)
    if not name.endswith("Trainer") or arguments is None:
        return None
    made = _made(torch, None, arguments.precision, args, site)
    if not weights.is_mastered(arguments):
        made.cells[_MODEL] = args.first("model")
    return one(made)


def _made(
    torch: Context, library: Library | None, precision: Value, args: Args, site: Site
) -> Trainer:
    made = Trainer(torch.vm.state.cells(), library, precision, site)
    made.cells[Module.MASTERED] = const(args.more or not _MASTERING.isdisjoint(args.keywords))
    torch.vm.record(Delegated(), site)
    torch.vm.record(ScalerUsed(identity(made)), site)
    return made


def _precision(library: Library, given: object) -> Value:
    """A value that is not known may equal any of the library's."""
    if type(given) is Const:
        found = library.values.get(given.value)
        return one(found) if found else NONE
    if not isinstance(given, Unknown):
        return NONE
    spellings = {each: Const(value) for value, each in library.values.items() if each.mixed}
    questions = {each: given.derive(value) for each, value in spellings.items()}
    chosen = [(each, frozenset({(question, True)})) for each, question in questions.items()]
    return Value((*chosen, (Const(None), frozenset((q, False) for q in questions.values()))))


def _flagged(*flags: object) -> Value:
    chosen = (each for each, on in zip(FLAGS.values(), flags, strict=True) if on == Const(True))
    return next(map(one, chosen), NONE)


def method(torch: Context, method: Method, args: Args, site: Site) -> Value | None:
    vm, (trainer, name) = torch.vm, method
    if not isinstance(trainer, Trainer):
        return None
    if name in ("train", "fit"):
        model = trainer.cells.get(_MODEL) or args.first("model")
        return vm.each(trainer.precision, lambda each: _train(torch, trainer, each, model, site))
    if trainer.library is None:
        return None
    if name in trainer.library.prepare and args.positional and not args.more:
        for module in (item for value in args.positional for item in value.of(Unknown)):
            _prepare(torch, trainer, module)
        return vm.sequence(args.positional, tuple) if args.positional[1:] else args.first()
    if name == "unwrap_model":
        return args.first("model")
    if name == "backward":
        torch.trainer = trainer
        return vm.each(trainer.precision, lambda each: _backward(torch, trainer, each, site))
    if name in trainer.library.unscale:
        vm.record(Unscaled(identity(trainer)), site)
        return unknown()
    return unknown() if name in ("accumulate", "no_sync", "no_backward_sync") else None


def _prepare(torch: Context, trainer: Trainer, module: Unknown) -> None:
    def region(precision: object) -> Value:
        if isinstance(precision, Precision) and precision.mixed:
            return one(Region.of("cuda", precision.dtype, trainer.site))
        return NONE

    precision = trainer.precision.only(Precision)
    if precision and not precision.mixed and isinstance(module, Module):
        dtype = torch.vm.vocabulary.api(f"torch.{precision.dtype}")
        weights.convert(torch, module, one(conversions.typed(dtype, trainer.site, "setup")))
    elif isinstance(module, Module):
        torch.vm.state.write(module.cells, Module.REGION, trainer.precision.map(region))
    if weights.is_mastered(trainer):
        weights.hand_over(torch, [one(module)])


def _backward(torch: Context, trainer: Trainer, precision: object, site: Site) -> Value:
    if precision == FLAGS["fp16"] and trainer.library:
        torch.vm.record(Scaled(identity(trainer)), site)
        torch.vm.record(Backward(identity(trainer), False, trainer.library.unscale[0]), site)
    else:
        torch.vm.record(Backward(None, manual=True), site)
    return NONE


def _train(torch: Context, trainer: Trainer, precision: object, model: Value, site: Site) -> Value:
    """The whole loop is the library's, so only the weights that it steps are of interest."""
    if precision == FLAGS["fp16"] and not weights.is_mastered(trainer):
        parameters = Parameters(torch.vm.state.cells())
        parameters.cells["module"] = model
        halved = weights.trained(torch, one(parameters))
        torch.vm.record(Stepped(identity(trainer), halved=halved), site)
    return unknown()
