"""Follows what is computed from a fault, so that a fix can keep just that much in float32.

squares = x * x              the fault: a taint of the kind `norm` begins
norm = sqrt(mean(squares))   it is passed on
return x / norm              it ends, since the values are small again: cast back here
"""

from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import Const, Value, number_kind, one
from precision_lint.tensors import observations
from precision_lint.tensors.dtypes import CLASH
from precision_lint.tensors.observations import TaintStep
from precision_lint.tensors.semantics import TensorSemantics
from precision_lint.tensors.tensor import Taint, Tensor
from precision_lint.workspace.modules import Site

BOUNDED = frozenset(
    {"sin", "cos", "tanh", "sigmoid", "softmax", "log", "log_softmax", "l2_normalize"}
)
"""Half precision holds the results of these well enough, whatever went in."""


def _marked(value: Value, taint: Taint | None) -> Value:
    def mark(item: object) -> Value:
        concerned = type(item) is Tensor and (item.is_half or item.origin == CLASH)
        return one(item._replace(taint=taint) if concerned and type(item) is Tensor else item)

    return value.map(mark)


def begun(
    semantics: TensorSemantics, taint: Taint | None, name: str, operands: Operands, result: Value
) -> Value:
    """The result of an operation, at which a taint may begin."""
    if taint is None:
        return result
    halves = tuple(place for place, value in operands if any(t.is_half for t in value.of(Tensor)))
    semantics.vm.observe(
        observations.TaintStep(taint.site, taint.site, name, halves, False, "", False)
    )
    return _marked(result, taint)


def kept_angle(operand: Value, result: Value) -> Value:
    """An angle that is cast from one half dtype to another is as coarse as before."""
    angles = (t.taint for t in operand.of(Tensor) if t.taint and t.taint.kind == "angle")
    taint = next(angles, None)
    return _marked(result, taint) if taint else result


def _next(taint: Taint, name: str, index: int, operands: Operands) -> Taint | None:
    """What a taint becomes in an operation, whose operand at `index` has it."""
    others = [value for at, (_, value) in enumerate(operands) if at != index]
    numbers = all(number_kind(item) for value in others for item in value.items)
    if name in BOUNDED or name == "cast":
        return None
    if taint.kind == "angle":
        return taint
    if name == "square" or (name == "sqrt" and taint.kind == "clash"):
        return taint._replace(kind="norm")
    power = others[0].only(Const) if name == "pow" and index == 0 and others else None
    inverts = name in ("rsqrt", "reciprocal") or (name == "divide" and index == 1 and numbers)
    if inverts or (power and isinstance(power.value, int | float) and power.value < 0):
        return taint._replace(kind="inverse")
    divides = taint.kind == "norm" and name == "divide" and index == 1
    return (
        None
        if divides or (taint.kind == "inverse" and name == "multiply" and not numbers)
        else taint
    )


def followed(
    semantics: TensorSemantics, name: str, operands: Operands, result: Value, site: Site
) -> Value:
    """The result of an operation, with the taint of an operand unless that ends here."""
    found = {
        item.taint: index
        for index, (_, value) in enumerate(operands)
        for item, _ in value.options
        if type(item) is Tensor and item.taint
    }
    kept = None
    for taint, index in found.items():
        if taint.site.scope is not site.scope:
            continue
        after = _next(taint, name, index, operands)
        others = [
            (p, v.of(Tensor)) for p, v in operands if all(t.taint != taint for t in v.of(Tensor))
        ]
        halves = tuple(place for place, tensors in others if any(t.is_half for t in tensors))
        fixed = any(tensor.float32 for _, tensors in others for tensor in tensors)
        goes_on = name != "cast" and any(t.is_half or t.origin == CLASH for t in result.of(Tensor))
        dtype_expr = (
            semantics.dtype_expr_at(taint.dtype, site, *halves) if goes_on and not after else ""
        )
        ends = not after or not goes_on
        semantics.vm.observe(
            observations.TaintStep(site, taint.site, name, halves, ends, dtype_expr, fixed)
        )
        kept = kept or after
    return _marked(result, kept) if found else result


@remembered
def _by_start(facts: Facts) -> dict[Site, list[TaintStep]]:
    found: dict[Site, list[TaintStep]] = {}
    for step in dict.fromkeys(step for step, _ in facts.observed_in(TaintStep)):
        found.setdefault(step.start, []).append(step)
    return found


def steps_from(facts: Facts, start: Site) -> list[TaintStep]:
    """The operation at a fault, and those that what it computes goes through."""
    return _by_start(facts).get(start, [])
