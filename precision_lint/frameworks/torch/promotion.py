"""Follows a float32 tensor from where it is made to where it harms a model that is cast.

    noise = torch.randn(x.shape)      float32, since no dtype is given: the source
    x = x + noise                     the promotion: `x` was half, and is now float32
    self.linear(x)                    raises. So would whatever is given `x` after a `return`

A tensor without axes promotes nothing. One that was cast up is float32 on purpose.
"""

from collections.abc import Callable, Sequence

from precision_lint.frameworks.torch import guesses
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import GIVEN, WEIGHT, Module
from precision_lint.interpreter.objects import Args, Function, Instance, Seq, within
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import NONE, Condition, Const, Unknown, Value, one, possible
from precision_lint.tensors import observations
from precision_lint.tensors.dtypes import HALF, ExplicitDtype, How, is_autocast
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import Origin, Tensor, as_tensor, is_unknown_tensor
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

ADDS_AXES = frozenset({"unsqueeze", "flatten", "view", "reshape", "expand", "repeat"})
_SOURCES: tuple[How, ...] = "default", "argument"
_ONE_AXIS = "torch.linspace", "torch.logspace", "torch.tensor"
"""These make the schedules that a step looks one number up in."""
_CAST = Reason(Why.UNMODELLED, None, "a cast of integers, or of what is not known")
_NEEDS_HALF = "the module raises on its float32 input"


def is_followed(origin: object) -> bool:
    """Whether a float32 result keeps this origin of an operand."""
    hows = (*_SOURCES, "element", "promotion")
    return origin == GIVEN or (type(origin) is ExplicitDtype and origin.how in hows)


def kept(origin: Origin) -> Origin:
    """As much of an operand's origin as can matter to a result. Less leaves fewer possibilities."""
    if type(origin) is ExplicitDtype and origin.how == "cast":
        return _CAST
    return origin if is_followed(origin) else None


def settled(result: Tensor) -> Tensor:
    return result._replace(origin=None) if result.origin == _CAST else result


def leading(operands: Sequence[Tensor]) -> Tensor:
    """Of some float32 operands, the one whose origin the result has."""

    def rank(tensor: Tensor) -> int:
        how = tensor.float32.how if tensor.float32 else None
        if how == "cast" or tensor.origin == _CAST:
            return 4
        if not is_followed(tensor.origin):  # It may have been cast up on purpose.
            return 0
        return 1 if how in (None, "promotion") else 3 if how == "element" else 2

    return min(operands, key=rank)


def is_promoted(tensor: Tensor) -> bool:
    return tensor.float32 is not None and tensor.float32.how == "promotion"


def _relabelled(tensor: Tensor, old: tuple[How, ...], new: How) -> Tensor:
    source = tensor.float32
    is_old = source is not None and source.how in old
    return tensor._replace(origin=source._replace(how=new)) if source and is_old else tensor


def indexed(tensor: Tensor, key: object) -> Tensor:
    """One index may leave no axes. Of what has none, a tuple of them can only add some."""
    if type(key) is Seq or key == Const(None):
        return with_axes(tensor)
    is_tensor = type(key) is Tensor and key.dtype and not key.scalar
    is_flat = tensor.float32 is not None and tensor.float32.function in _ONE_AXIS
    if is_tensor or not tensor.float32 or (key is None and not is_flat):
        return tensor
    return _relabelled(tensor, _SOURCES, "element")._replace(scalar=is_flat)


def with_axes(tensor: Tensor) -> Tensor:
    return _relabelled(tensor, ("element",), "default")._replace(scalar=False)


def on_purpose(result: Value) -> Value:
    """An angle needs float32, so it was right to promote what went into it."""
    return result.map(
        lambda t: one(t._replace(origin=None) if type(t) is Tensor and is_promoted(t) else t)
    )


def followed(torch: Context, operands: Operands, result: Value, site: Site) -> Value:
    """The result of an operation outside autocast, marked if that is a promotion."""
    vm = torch.vm
    sources = [
        (place, tensor, condition)
        for place, value in operands
        for tensor, condition in value.cases(Tensor)
        if tensor.float32 and tensor.float32.how in _SOURCES and not tensor.scalar
        if not any(other.is_half for other in value.of(Tensor))
    ]
    for place, full, condition in sources:
        for other, value in operands:
            for half, when in halves(vm, value, *HALF):
                is_activation = half.origin != WEIGHT and not half.scalar
                if is_activation and not is_autocast(half.policy) and possible(condition, when):
                    assert full.float32 and half.dtype and half.policy
                    dtype_expr = torch.dtype_expr_at(half.dtype, site, other)
                    fits = not full.range or not (full.range.extreme or full.counts_to)
                    about = full.float32.site, half.dtype, dtype_expr, half.policy, fits
                    vm.observe(observations.Promotion(site, place, *about))
                    return _from(result, ExplicitDtype(site, "promotion", ""))
    return result


def after_cast(torch: Context, operand: Value, result: Value, site: Site) -> Value:
    """In `x = x.float(); f(x).type_as(x)`, the cast back comes too late to find the old dtype."""
    like = syntax.dotted(syntax.argument(site.node, 0, "dtype"))
    frame, receiver = torch.vm.frame, site.receiver
    if not (like and like[1:] in ((), ("dtype",)) and frame and receiver and torch.casts):
        return result
    tensor = frame.cells.get(like[0], NONE).only(Tensor)
    source = tensor and tensor.float32
    is_idle = all(as_tensor(item).dtype == "float32" for item in operand.live)
    if not (source and source.how == "upcast" and is_idle):
        return result
    is_rebound = variables.lookup(site, like[0]).is_parameter and source.site.scope is site.scope
    if not is_rebound or like[0] not in syntax.identifiers(receiver.node):
        return result
    for policy in torch.casts:
        torch.vm.observe(observations.IdleCast(site, source.site, policy))
    return _from(result, ExplicitDtype(site, "promotion", ""))


def _from(value: Value, origin: Origin, only: Origin = None) -> Value:
    """Give its float32 tensors an origin, or just those that have the origin `only`."""

    def mark(item: object) -> Value:
        if type(item) is Tensor and item.dtype == "float32" and only in (None, item.origin):
            return one(item._replace(origin=origin))
        return one(item)

    return value.map(mark) if any(t.dtype == "float32" for t in value.of(Tensor)) else value


def told_apart(cases: list[tuple[Tensor, Condition]]) -> list[tuple[Tensor, Condition]]:
    """Just the promoted tensors, if some path has only those. Otherwise all."""
    others = [condition for tensor, condition in cases if tensor.dtype != "float32"]
    alone = [
        (tensor, condition)
        for tensor, condition in cases
        if is_promoted(tensor) and not any(possible(condition, other) for other in others)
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
    torch: Context, call: Callable[[Args], Value | None], args: Args, site: Site
) -> Value | None:
    """Call a module, and blame this call if it raises on a float32 input."""
    given = args.first().given(torch.vm.state.path)
    cases = told_apart(given.cases(Tensor))
    tensors = [tensor for tensor, _ in cases if tensor.dtype and tensor.origin != WEIGHT]
    tensors.sort(key=lambda tensor: not is_followed(tensor.origin))
    full = tensors[0] if {tensor.dtype for tensor in tensors} == {"float32"} else None
    modes = (when for _, when in halves(torch.vm, torch.vm.settings["weights"], *HALF))
    if full and all(is_doubtful(given, full, when) for when in modes):
        full = None
    rest = [_from(value, None, GIVEN) for value in args.positional[1:]]
    keywords = {name: _from(value, None, GIVEN) for name, value in args.keywords.items()}
    is_cast = full is not None and args.positional and torch.casts
    first = [_from(given, GIVEN)] if is_cast else [*args.positional[:1]]
    earlier = torch.vm.recording.notes.pop(_NEEDS_HALF, None)
    result = call(Args([*first, *rest], keywords, args.more))
    failure = torch.vm.recording.notes.pop(_NEEDS_HALF, None)
    if earlier:
        torch.vm.recording.notes[_NEEDS_HALF] = earlier
    if full is None or result is None:
        return result
    if isinstance(failure, Value):
        _note_input(torch, full, failure.of(Tensor)[0], site)
    return _from(result, full.origin, GIVEN)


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
    names = function.name, syntax.defined_name(function.site.parent)
    if not torch.casts or guesses.LOSS_FUNCTION.fits(*names) or function.name.endswith("_step"):
        return
    for item in within([result]) if not result.has(Module) else ():
        if type(item) is Tensor and item.float32 and is_promoted(item) and not item.scalar:
            torch.vm.observe(observations.PromotionUsed(function.site, item.float32.site, True))
