"""Applies the kinds of operation to tensors: those that combine them, map one, or cast it."""

import ast
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import Condition, Const, Unknown, Value, one
from precision_lint.tensors import agreement, arrays, hazards, observations, ranges, scaling, taints
from precision_lint.tensors.dtypes import (
    ASSUMED,
    CLASH,
    FLOAT16_MAX,
    FLOATS,
    HALF,
    INTEGERS,
    ExplicitDtype,
    is_extreme,
    promoted,
)
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.semantics import TensorSemantics, halves, narrowed
from precision_lint.tensors.tensor import (
    PLAIN,
    SQUASHING,
    Producer,
    Taint,
    Tensor,
    as_tensor,
    carried,
)
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

MAX_COMBINED = 4


class Operation(NamedTuple):
    """`name` says what it computes, and `function` how it is called unless it is an operator.

    Its operands must have one dtype unless it `promotes`. That is the result's too, unless it
    `gives` another, or `integers` or `booleans` says what becomes of those.
    """

    name: str
    function: str = ""
    promotes: bool = False
    gives: str = ""
    integers: str = ""
    booleans: str = ""
    keeps: bool = False
    """Whether the result holds the same numbers as the first operand."""
    decides: Callable[[Sequence[Tensor]], Tensor] | None = None
    """The framework's own way to the result's dtype, with its own check that the operands agree."""


def _lead(op: Operation, every: Sequence[Tensor], site: Site) -> Tensor:
    """The tensor whose dtype the result has."""
    typed = [tensor for tensor in every if tensor.dtype]
    unsure = [tensor for tensor in every if not tensor.dtype and not tensor.weak_dtype]
    if any(t.dtype in FLOATS for t in typed):  # It was only taken to be whole.
        typed = [t for t in typed if t.dtype in FLOATS or t.origin != ASSUMED]
    dtypes = {tensor.dtype or "" for tensor in typed}
    hosts = {tensor.weak_dtype for tensor in every if tensor.weak_dtype}
    if op.promotes:
        dtypes |= {weak_dtype for weak_dtype in hosts if weak_dtype in FLOATS and typed}
        dtypes |= {"float32"} if "float" in hosts and typed and dtypes.isdisjoint(FLOATS) else set()
    if len(dtypes) > 1 and not op.promotes:
        return Tensor(origin=CLASH)
    dtype = promoted(dtypes) if dtypes else None
    if dtype not in HALF and any(tensor.origin == CLASH for tensor in unsure):
        return Tensor(origin=CLASH)
    if unsure and (dtype is None or (op.promotes and dtype not in FLOATS)):
        return next((tensor for tensor in unsure if tensor.origin), unsure[0])
    if dtype is None and not op.function:
        return Tensor(weak_dtype=arrays.computed(op.name, hosts))
    if dtype is None:
        made = arrays.converted(arrays.computed("", hosts))
        return Tensor(made, None, ExplicitDtype(site, "default", op.function)) if made else PLAIN
    alike = [tensor for tensor in typed if tensor.dtype == dtype] or [Tensor(dtype)]
    return next((t for t in alike if t.is_half and t.origin != ASSUMED), alike[0])


def _result(op: Operation, every: Sequence[Tensor], site: Site) -> Tensor:
    if op.decides:
        return op.decides(every)
    lead = _lead(op, every, site)
    dtype = op.gives or (
        op.booleans if lead.dtype == "bool" else op.integers if lead.dtype in INTEGERS else ""
    )
    if not dtype or (lead.weak_dtype and not op.function):
        return lead
    if dtype not in FLOATS and dtype not in INTEGERS:
        return PLAIN
    guessed = not op.gives and lead.origin == ASSUMED
    return Tensor(dtype, None, ASSUMED if guessed else ExplicitDtype(site, "result", op.function))


def combining(semantics: TensorSemantics, op: Operation, operands: Operands, site: Site) -> Value:
    """An operation on several tensors."""
    vm, name, recording = semantics.vm, op.name, semantics.is_recording
    operands = [(place, narrowed(vm, _for_any_dtype(value))) for place, value in operands]
    if _squares(name, operands):
        return mapping(semantics, op._replace(name="square"), operands, site)
    clashing = None if op.decides else agreement.note(semantics, name, operands, site, op.promotes)
    taint = Taint(site, "clash", clashing) if clashing else None
    if half := [case for _, value in operands for case in halves(vm, value, "float16")]:
        is_harmless = name == "where" and not op.decides and _fills_for_no_caller(vm, site)
        if name not in ("pow", "compare", "equal") and not is_harmless:
            taint = hazards.conversions(semantics, name, operands, half, site) or taint
        hazards.arithmetic(semantics, "sqrt" if _roots(name, operands) else name, operands, site)

    def apply(*items: object) -> Value:
        every = [as_tensor(item, site) for item in items]
        lead = _result(op, every, site)
        inherited: tuple[Producer, ...] = ()
        if any(tensor.producers or tensor.follows for tensor in every):
            inherited = _note_uses(semantics, name, items, every, site)
        span = None if op.gives else ranges.combined(name, [tensor.range for tensor in every])
        if name == "subtract" and not span and all(t.dtype == "float16" for t in every):
            span = ranges.EXTENT
        scalings = [tensor.scaling for tensor in every]
        flows = (recording or any(scalings)) and op.gives != "bool"
        return one(
            Tensor(
                *lead[:3],
                None if span and lead.is_half and span.kind == "values" else span,
                scaling.combined(name, items, scalings, recording) if flows else None,
                tuple([h for tensor in every for h in tensor.softmax_outputs])
                if name == "concat"
                else (),
                () if op.gives else inherited,
                any(tensor.symbolic for tensor in every),
                lead.weak_dtype,
                scalar=lead.scalar,
            )
        )

    values = [value for _, value in operands]
    if len(values) > MAX_COMBINED:
        values = sorted(values, key=lambda value: not value.has(Tensor))[:MAX_COMBINED]
    result = taints.followed(semantics, name, operands, combine(values, apply), site)
    return taints.begun(semantics, taint, name, operands, result)


def _fills_for_no_caller(vm: Machine, site: Site) -> bool:
    """Whether a method only fills in and returns, and no caller in sight computes with the result.

    An infinite fill does harm only later, as in a softmax over a row that has nothing else.
    """
    function = vm.frame and vm.frame.function
    if not function or vm.recording.kind != "entry" or vm.stack != [function.site]:
        return False
    uses = [site]
    if isinstance(statement := site.parent, ast.Assign):
        name = syntax.dotted(statement.targets[0])
        names = (node for node in syntax.walk(function.node) if type(node) is ast.Name)
        reads = (node for node in names if (node.id,) == name and type(node.ctx) is ast.Load)
        uses = [site.at(node) for node in reads if node.lineno > site.position[2]]
    is_hook = function.name in vm.vocabulary.hooks
    only_passed_on = (
        isinstance(use.parent, ast.Return) or syntax.called_name(use.parent) == "where"
        for use in uses
    )
    return bool(uses) and not is_hook and all(only_passed_on)


def _squares(name: str, operands: Operands) -> bool:
    if len(operands) != 2 or not any(t.dtype == "float16" for t in operands[0][1].of(Tensor)):
        return False
    (first, _), (second, power) = operands
    if name == "multiply" and first and second and syntax.dotted(first.node):
        return syntax.dotted(first.node) == syntax.dotted(second.node)
    return name == "pow" and power.literal() == 2


def _roots(name: str, operands: Operands) -> bool:
    return name == "pow" and operands[-1][1].literal() in (0.5, -0.5)


def _for_any_dtype(value: Value) -> Value:
    """Blur a number that is chosen only when some dtype is not float16, or instead of its limit."""
    if len(value.options) == 1:
        return value
    limited = any(item.value in (FLOAT16_MAX, -FLOAT16_MAX) for item in value.of(Const))

    def is_other(item: object, condition: Condition) -> bool:
        return type(item) is Const and (
            hazards.is_not_float16(condition) or (limited and is_extreme(item.value))
        )

    return Value(tuple((PLAIN if is_other(i, c) else i, c) for i, c in value))


def _note_uses(
    semantics: TensorSemantics, name: str, items: Sequence[object], every: list[Tensor], site: Site
) -> tuple[Producer, ...]:
    """Returns the softmaxes and sigmoids whose dtype the result inherits."""
    inherited: dict[Producer, None] = {}
    for index, tensor in enumerate(every):
        softmax_outputs = tensor.softmax_outputs + tensor.follows
        others = [t for at, t in enumerate(every) if at != index and type(items[at]) is not Const]
        weighs = name in ("multiply", "matmul") and len(others) == len(every) - 1
        for head in softmax_outputs:
            rivals = [t for t in others if head not in t.producers + t.follows and not t.weak_dtype]
            if weighs and (semantics.inside or tensor.symbolic) and head in tensor.producers:
                semantics.vm.observe(observations.Weighs(site, head))
                continue
            inherited[head] = None
            if tensor.is_half and any(rival.is_half for rival in rivals):
                semantics.vm.observe(observations.MeetsHalf(site, head))
            elif tensor.is_half and any(rival.dtype in (None, *HALF) for rival in rivals):
                semantics.vm.observe(observations.MeetsUnknown(site, head))
    return tuple(inherited)[-4:]


def mapping(semantics: TensorSemantics, op: Operation, operand: Operands, site: Site) -> Value:
    """A function of one tensor."""
    name, value = op.name, narrowed(semantics.vm, operand[0][1])
    taint = None if op.keeps else hazards.arithmetic(semantics, name, operand, site)

    def apply(item: object) -> Value:
        old = as_tensor(item)
        if type(item) is not Tensor and (flows := carried([one(item)])):
            return flows
        lead = _result(op, [old], site)
        if op.keeps and not op.gives:
            return one(old.retyped(lead)._replace(weak_dtype=lead.weak_dtype, scalar=lead.scalar))
        flow = None if name.endswith("_like") or op.gives in INTEGERS else old.scaling
        span = None if op.gives else ranges.mapped(name, old.range, site)
        if name == "cumsum" and old.dtype in INTEGERS:
            span = Range(0, math.inf, site, "positions")
        elif span and span.kind == "squares" and lead.dtype != "float16":
            span = None
        producers: tuple[Producer, ...] = ()
        if name in SQUASHING and old.is_half and old.policy is not None and not op.decides:
            producers = (
                Producer(site, name, old.policy, function=op.function, symbolic=old.symbolic),
            )
        follows = () if op.gives else (old.softmax_outputs + old.follows)[-4:]
        touched = flow and flow._replace(touched=True)
        return one(lead.derived(span, touched, producers, follows, old.symbolic))

    result = taints.followed(semantics, name, operand, value.map(apply), site)
    return taints.begun(semantics, taint, name, operand, result)


def converting(
    semantics: TensorSemantics, operand: Operands, wanted: Value, site: Site, function: str
) -> Value:
    """A cast to the dtype of the `wanted` tensors."""
    vm, value = semantics.vm, operand[0][1]

    def convert(item: object, new: Tensor) -> Value:
        old = as_tensor(item, site)
        if isinstance(new.origin, ExplicitDtype):
            up = old.dtype in HALF or (old.float32 and old.float32.how == "upcast")
            new = new._replace(origin=ExplicitDtype(site, "upcast" if up else "cast", function))
        elif old.is_half and new.dtype == "float32" and new.policy and new.policy.name != "float32":
            new = new._replace(policy=None, origin=ExplicitDtype(site, "upcast", function))
        kept = _after_cast(old, new, site)
        if kept and kept.kind == "ids" and old.policy and new.dtype in INTEGERS:
            new = new._replace(policy=old.policy)  # under which they were rounded
        made = new.bare().derived(kept, old.scaling, old.softmax_outputs, new.follows, old.symbolic)
        return one(made._replace(scalar=True) if old.scalar else made)

    result = combine([value, wanted], convert).given(vm.state.path)
    hazards.conversions(semantics, "cast", operand, list(halves(vm, result, "float16")), site)
    followed = taints.followed(semantics, "cast", operand, result, site)
    if all(tensor.is_half for tensor in result.of(Tensor)):
        result = taints.kept_angle(value, followed)
    return taints.begun(semantics, hazards.positions(vm, value, result, site), "cast", [], result)


def as_positions(operand: Operands) -> Operands:
    """What is unknown about an operand is taken to be positions in a long sequence."""
    (place, value), span = operand[0], Range(0, math.inf, None, "positions")
    positions = one(Tensor(range=span))
    return [(place, value.map(lambda i: positions if type(i) is Unknown else one(i)))]


def _after_cast(old: Tensor, new: Tensor, site: Site) -> Range | None:
    span = old.range
    if span and span.is_lowest:
        return ranges.LOWEST
    if new.dtype not in HALF:
        plain = span and (
            (span.kind == "values" and not span.extreme) or span.kind in ("squares", "extent")
        )
        return None if plain else span
    if old.dtype in ("int32", "int64") and span is None:
        return Range(0, math.inf, site, "ids")
    return span if span and span.kind in ("shares", "probability", "bounded", "ids") else None
