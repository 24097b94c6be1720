"""Finds where a float32 tensor is given to a model that is cast, and blames that call.

A module's summary is told only that its input is float32, by the origin `GIVEN`. If an operation
raises on that, a note goes back to the caller, who knows where the tensor came from. So a model
with ten layers on one input gives one finding.
"""

from collections.abc import Callable

from precision_lint.frameworks.torch import guesses
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import GIVEN, WEIGHT, Module
from precision_lint.frameworks.torch.promotion import is_followed, is_promoted, with_origin
from precision_lint.interpreter.objects import Args, Function, Instance, within
from precision_lint.interpreter.reasons import Why
from precision_lint.interpreter.values import Condition, Const, Unknown, Value, one, possible
from precision_lint.tensors import observations
from precision_lint.tensors.dtypes import HALF
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import Tensor, is_unknown_tensor
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_NEEDS_HALF = "the module raises on its float32 input"


def told_apart(cases: list[tuple[Tensor, Condition]]) -> list[tuple[Tensor, Condition]]:
    """Just those that are float32 by mistake, if some path has only those. Otherwise all."""
    others = [condition for tensor, condition in cases if tensor.dtype not in (None, "float32")]
    alone = [
        (tensor, condition)
        for tensor, condition in cases
        if is_followed(tensor.origin) and not any(possible(condition, other) for other in others)
    ]
    return alone or cases


def is_doubtful(value: Value, full: Tensor, when: Condition) -> bool:
    """Whether a float32 tensor may come from a path that these weights never take.

    Code that is cast up on purpose often has several arms, of which the others are not known.
    """
    return not is_followed(full.origin) and any(
        (type(item) is Unknown or is_unknown_tensor(item)) and possible(condition, when)
        for item, condition in value
    )


def note_failure(torch: Context, full: Tensor, half: Tensor, site: Site) -> bool:
    """An operation raises on these two. Returns whether the fault lies further up."""
    if full.origin == GIVEN:
        torch.vm.note(_NEEDS_HALF, one(half.bare()), site)
    elif full.float32 and is_promoted(full):
        torch.vm.observe(observations.PromotionUsed(site, full.float32.site, False))
    return full.origin == GIVEN or is_promoted(full)


def noted(torch: Context, note: object) -> bool:
    """Keep the note of `note_failure` for the call that is being made, as a summary would."""
    is_ours = isinstance(note, Value) and note.has(Tensor)
    if is_ours:
        torch.vm.recording.notes[_NEEDS_HALF] = note
    return is_ours


def through_a_module(
    torch: Context, call: Callable[[Args], Value], args: Args, site: Site
) -> Value:
    """Call a module, and blame this call if it raises on a float32 input."""
    if torch.vm.watched or not torch.casts:
        return call(args)
    given = args.first().given(torch.vm.state.path)
    tensors = [tensor for tensor, _ in told_apart(given.cases(Tensor))]
    is_full = all(tensor.dtype == "float32" and tensor.origin != WEIGHT for tensor in tensors)
    full = tensors[0] if tensors and is_full else None
    modes = (when for _, when in halves(torch.vm, torch.vm.settings["weights"], *HALF))
    if full and all(is_doubtful(given, full, when) for when in modes):
        full = None
    rest = [with_origin(value, None, GIVEN) for value in args.positional[1:]]
    keywords = {name: with_origin(value, None, GIVEN) for name, value in args.keywords.items()}
    first = (
        [with_origin(given, GIVEN if full else None, None if full else GIVEN)]
        if args.positional
        else []
    )
    earlier = torch.vm.recording.notes.pop(_NEEDS_HALF, None)
    result = call(Args([*first, *rest], keywords, args.more))
    failure = torch.vm.recording.notes.pop(_NEEDS_HALF, None)
    if earlier:
        torch.vm.recording.notes[_NEEDS_HALF] = earlier
    if full is None:
        return result
    if isinstance(failure, Value):
        _note_input(torch, full, failure.of(Tensor)[0], site)
    return with_origin(result, full.origin, GIVEN)


def _note_input(torch: Context, full: Tensor, half: Tensor, site: Site) -> None:
    if not note_failure(torch, full, half, site) and half.dtype and half.policy:
        written = syntax.argument(site.node, 0)
        about = full.bare(), half.dtype, torch.dtype_expr_at(half.dtype, site), half.policy
        place = site.at(written) if written else site
        torch.vm.observe(observations.Unexpected(place, "this model", *about, written is not None))


def is_a_model(item: Unknown) -> bool:
    """Whether it is an argument, or an attribute of a known object, that is named like a model."""
    if item.parent is None:
        return item.reason.why is Why.ARGUMENT and guesses.HELD_MODEL.fits(str(item.reason.detail))
    return isinstance(item.parent, Instance) and guesses.HELD_MODEL.fits(str(item.label))


def note_opaque_call(torch: Context, callee: object, args: Args, site: Site) -> None:
    """A model out of sight may cast pixels and timesteps itself, but hardly noise or latents."""
    if type(callee) is not Unknown or not args.first().has(Tensor):
        return
    is_method = callee.label in ("forward", "encode", "decode") and callee.parent
    model = callee.parent if is_method and callee.parent else callee
    weights = model.cells.get(Module.WEIGHTS) if model.cells else None
    weights = weights or (torch.vm.settings["weights"] if is_a_model(model) else None)
    if weights is None or not all(type(item) is Const for item in torch.autocast.live):
        return
    given = args.first().given(torch.vm.state.path)
    if any(tensor.is_half for tensor in given.of(Tensor)):
        return
    for half, when in halves(torch.vm, weights, *HALF):
        for full, condition in given.cases(Tensor):
            source = full.float32
            is_noise = source and source.how == "default" and source.function.endswith(".randn")
            if (is_noise or is_promoted(full)) and possible(when, condition):
                _note_input(torch, full, half, site)


def note_returned(torch: Context, function: Function, result: Value) -> None:
    """A loss may be float32. Any other result goes on into the model."""
    if not torch.casts or result.has(Module) or function.name.endswith("_step"):
        return
    for item in within([result]):
        if type(item) is Tensor and item.float32 and is_promoted(item) and not item.scalar:
            if guesses.LOSS_FUNCTION.fits(function.name, syntax.defined_name(function.site.parent)):
                return
            torch.vm.observe(observations.PromotionUsed(function.site, item.float32.site, True))
