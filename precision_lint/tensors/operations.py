"""Applies the kinds of operation to tensors: those that combine them, and casts."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.framework import Operands
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import Condition, Const, Unknown, Value, one, possible
from precision_lint.tensors import observations, ranges, scaling
from precision_lint.tensors.dtypes import EXACT_INTEGERS, FLOATS, HALF, Written
from precision_lint.tensors.tensor import PLAIN, Producer, Tensor, as_tensor
from precision_lint.workspace.modules import Site

CLASH = Reason(Why.UNMODELLED, None, "an operation whose operands disagree in dtype")
_FLOAT16 = Const("float16")


def halves(vm: Machine, value: Value, *dtypes: str) -> Iterator[tuple[Tensor, Condition]]:
    """The tensors of these dtypes that a policy can bring here."""
    for item, condition in value.options:
        wanted = type(item) is Tensor and item.policy and item.dtype in dtypes
        if wanted and isinstance(item, Tensor) and possible(vm.state.path, condition):
            yield item, condition


def narrowed(vm: Machine, value: Value) -> Value:
    """An unknown whose dtype has been tested has that dtype on this path."""

    def narrow(item: object) -> Value:
        tested = item.derived.get("dtype") if isinstance(item, Unknown) and item.derived else None
        for question, answer in vm.state.path if tested else ():
            if answer and question.parent is tested and isinstance(question.label, Const):
                return vm.framework.typed(question.label)
        return one(item)

    return value.map(narrow) if vm.state.path and value.has(Unknown) else value


def combining(
    vm: Machine,
    name: str,
    operands: Operands,
    site: Site,
    *,
    promotes: bool = False,
    inside: bool = False,
    recording: bool = False,
) -> Value:
    """An operation whose operands must all have the dtype of its result, unless it `promotes`.

    It happens `inside` a model, or while gradients are `recording`.
    """
    operands = [(place, narrowed(vm, _for_any_dtype(value))) for place, value in operands]
    _note_mismatches(vm, operands, site, promotes)
    if name != "pow":
        half = [case for _, value in operands for case in halves(vm, value, "float16")]
        note_conversions(vm, name, operands, half, site)

    def apply(*items: object) -> Value:
        every = [as_tensor(item, site) for item in items]
        typed = [tensor for tensor in every if tensor.dtype in FLOATS]
        lead = next((t for t in typed if t.is_half), typed[0] if typed else _least_known(every))
        if len({tensor.dtype for tensor in typed}) > 1:
            lead = Tensor("float32") if promotes else Tensor(origin=CLASH)
        elif not lead.is_half and any(tensor.origin is CLASH for tensor in every):
            lead = Tensor(origin=CLASH)
        inherited: tuple[Producer, ...] = ()
        if any(tensor.holds or tensor.follows for tensor in every):
            inherited = _note_uses(vm, name, items, every, site, inside)
        span = ranges.combined(name, every[0].range, every[1].range) if len(every) == 2 else None
        scalings = [tensor.scaling for tensor in every]
        return one(
            Tensor(
                *lead[:3],
                None if span and lead.is_half and span.kind == "values" else span,
                scaling.combined(name, items, scalings, recording)
                if recording or any(scalings)
                else None,
                tuple([h for tensor in every for h in tensor.heads]) if name == "concat" else (),
                inherited,
                any(tensor.symbolic for tensor in every),
            )
        )

    return combine([value for _, value in operands], apply)


def _is_not_float16(condition: Condition) -> bool:
    return any(question.label == _FLOAT16 and not answer for question, answer in condition)


def _for_any_dtype(value: Value) -> Value:
    """Blur a number that is chosen only when some dtype is not float16."""
    if len(value.options) == 1:
        return value
    blurred = [(PLAIN if type(i) is Const and _is_not_float16(c) else i, c) for i, c in value]
    return Value(tuple(blurred))


def _least_known(every: Sequence[Tensor]) -> Tensor:
    """Among integers and unknowns, an integer leads only if it comes first."""
    return every[0] if every[0].dtype else next((t for t in every if t.origin), every[0])


def _note_mismatches(vm: Machine, operands: Operands, site: Site, promotes: bool) -> None:
    fixed = [any(t.float32 for t in value.of(Tensor)) for _, value in operands]
    for index, other in permutations(range(len(operands)), 2) if any(fixed) else ():
        # Two values that each may be either dtype are usually the same dtype.
        for half, when in halves(vm, operands[other][1], *HALF) if not fixed[other] else ():
            cases = operands[index][1].cases(Tensor)
            meeting = [tensor for tensor, c in cases if possible(vm.state.path, c, when)]
            for tensor in meeting if not any(t.is_half for t in meeting) else ():
                if tensor.float32 and half.policy:
                    places = operands[index][0], operands[other][0], tensor.float32
                    sides = Tensor(*tensor[:4]), Tensor(*half[:3], symbolic=half.symbolic)
                    vm.observe(observations.Mismatch(site, *places, *sides, half.policy, promotes))


def note_conversions(
    vm: Machine, name: str, operands: Operands, half: Sequence[tuple[Tensor, Condition]], site: Site
) -> None:
    """Note the numbers beyond float16 that an operation converts to it."""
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
            for result, other in half if not _is_not_float16(vm.state.path | condition) else ():
                if result.policy and possible(vm.state.path, condition, other):
                    vm.observe(
                        observations.Unrepresentable(where, number, site, name, result.policy)
                    )


def _note_uses(
    vm: Machine, name: str, items: Sequence[object], every: list[Tensor], site: Site, inside: bool
) -> tuple[Producer, ...]:
    """Returns the softmaxes and sigmoids whose dtype the result inherits."""
    inherited: dict[Producer, None] = {}
    for index, tensor in enumerate(every):
        heads = tensor.heads + tensor.follows
        others = [t for at, t in enumerate(every) if at != index and type(items[at]) is not Const]
        weighs = name in ("multiply", "matmul") and len(others) == len(every) - 1
        for head in heads:
            rivals = [other for other in others if head not in other.holds + other.follows]
            if weighs and (inside or tensor.symbolic) and head in tensor.holds:
                vm.observe(observations.Weighs(site, head))
                continue
            inherited[head] = None
            if tensor.is_half and any(rival.is_half for rival in rivals):
                vm.observe(observations.MeetsHalf(site, head))
            elif tensor.is_half and any(rival.dtype in (None, *HALF) for rival in rivals):
                vm.observe(observations.MeetsUnknown(site, head))
    return tuple(inherited)[-4:]


def converting(vm: Machine, operand: Operands, wanted: Value, site: Site, function: str) -> Value:
    """A cast to the dtype of the `wanted` tensors."""
    place, value = operand[0]

    def convert(item: object, new: Tensor) -> Value:
        old = as_tensor(item, site)
        if isinstance(new.origin, Written):
            up = old.dtype in HALF or (old.float32 and old.float32.how == "upcast")
            new = new._replace(origin=Written(site, "upcast" if up else "cast", function))
        kept = (
            old.range if old.range and (old.range.kind != "values" or old.range.extreme) else None
        )
        if new.dtype in HALF and kept != ranges.SHARES:
            kept = None
        return one(old.retyped(new)._replace(range=kept, holds=old.heads, follows=new.follows))

    result = combine([value, wanted], convert).given(vm.state.path)
    note_conversions(vm, "cast", [(place, value)], list(halves(vm, result, "float16")), site)
    note_positions(vm, value, result, site)
    return result


def note_positions(vm: Machine, counters: Value, result: Value, site: Site) -> None:
    for item, first in counters.options:
        largest = as_tensor(item).counts_to
        for half, second in halves(vm, result, *HALF) if largest else ():
            too_many = (largest or 0) > EXACT_INTEGERS[half.dtype or ""] + 1
            if too_many and half.dtype and half.policy and possible(vm.state.path, first, second):
                vm.observe(observations.RoundedPositions(site, half.dtype, half.policy))
