"""Notes the values for which half precision is too narrow."""

from collections.abc import Sequence

from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import Condition, Const, Value, possible
from precision_lint.tensors import observations, ranges
from precision_lint.tensors.dtypes import EXACT_INTEGERS, HALF
from precision_lint.tensors.observations import RangeHazard
from precision_lint.tensors.semantics import TensorSemantics, halves
from precision_lint.tensors.tensor import Taint, Tensor, as_tensor
from precision_lint.workspace.modules import Site

_FLOAT16 = Const("float16"), Const("torch.float16")


def is_not_float16(condition: Condition) -> bool:
    return any(question.label in _FLOAT16 and not answer for question, answer in condition)


def conversions(
    semantics: TensorSemantics,
    name: str,
    operands: Operands,
    half: Sequence[tuple[Tensor, Condition]],
    site: Site,
) -> Taint | None:
    """Note the numbers beyond float16 that an operation converts to it."""
    vm, taint = semantics.vm, None
    for place, value in operands if half else ():
        for item, condition in value.options:
            tensor = as_tensor(item, place or site)
            number = tensor.range and tensor.range.extreme
            # float32 holds it until it is cast.
            if not number or not tensor.range or (tensor.dtype and name != "cast"):
                continue
            if type(number) is int and name in ("add", "subtract"):  # of indices, most likely
                continue
            where = (place if name == "cast" else tensor.range.site) or site
            earlier = [t.taint for t, _ in half if t.taint and t.taint.kind == "norm"]
            start = next((each.site for each in earlier if each.site.scope is site.scope), site)
            for result, other in half if not is_not_float16(vm.state.path | condition) else ():
                if result.policy and possible(vm.state.path, condition, other):
                    about = (
                        number,
                        site,
                        name,
                        result.policy,
                        start,
                        semantics.dtype_expr_at("float16", site),
                    )
                    vm.observe(observations.Unrepresentable(where, *about))
                    if abs(number) < 1 and start is site:
                        taint = Taint(site, "norm", "float16")
    return taint


def positions(vm: Machine, counters: Value, result: Value, site: Site) -> Taint | None:
    """Those whose end is not known are noted too, since they may go into an angle."""
    taint = None
    for item, first in counters.options:
        largest = as_tensor(item).counts_to
        for half, second in halves(vm, result, *HALF) if largest is not None else ():
            too_many = (largest or 0) > EXACT_INTEGERS[half.dtype or ""] + 1
            matters = too_many or not largest
            if matters and half.dtype and half.policy and possible(vm.state.path, first, second):
                vm.observe(observations.RoundedPositions(site, half.dtype, half.policy, too_many))
                taint = Taint(site, "angle", half.dtype)
    return taint


def arithmetic(
    semantics: TensorSemantics, name: str, operands: Operands, site: Site
) -> Taint | None:
    """Note what an operation does with float16 operands whose range is known."""
    sides = [next((t for t, _ in halves(semantics.vm, v, "float16")), None) for _, v in operands]
    first = next(filter(None, sides), None)
    if first is None or first.policy is None:
        return None
    spans = [side and side.range for side in sides]
    places = tuple(place for (place, _), side in zip(operands, sides, strict=True) if side)
    kind: type[RangeHazard] | None = None
    squares = next((span for span in spans if span and span.kind == "squares"), None)
    if name == "square":
        return None if first.taint else Taint(site, "norm", "float16")
    if name in ("sqrt", "rsqrt") and squares:
        kind, site, places = observations.SquaresRooted, squares.site or site, ()
    elif name == "log" and first.range in ranges.PROBABILITIES:
        kind = observations.LogOfProbability
    elif name == "add" and spans == [ranges.LOWEST] * 2:
        kind = observations.MasksAdded
    elif name in ("maximum", "clip") and ranges.LOWEST in spans:
        kind = observations.HeldAtLowest
    elif name == "multiply" and spans == [ranges.EXTENT] * 2:
        kind = observations.ExtentsMultiplied
    if kind is not None:
        semantics.vm.observe(
            kind(site, places, semantics.dtype_expr_at("float16", site, *places), first.policy)
        )
    return None


def ids(vm: Machine, given: Value, count: float, lookup: Site) -> None:
    """Something is looked up by a number below `count`."""
    for tensor in given.given(vm.state.path).live:
        if type(tensor) is Tensor and tensor.range and tensor.range.kind == "ids" and tensor.policy:
            dtype = next((d for d in HALF if tensor.policy.name.removeprefix("mixed_") == d), None)
            if dtype and tensor.range.site and count > EXACT_INTEGERS[dtype] + 1:
                vm.observe(observations.RoundedIds(tensor.range.site, lookup, dtype, tensor.policy))
