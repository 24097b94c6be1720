"""Follows what is computed from a fault, so that a fix can keep just that much in float32."""

from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import Const, Value, number_kind, one
from precision_lint.tensors import observations
from precision_lint.tensors.dtypes import CLASH
from precision_lint.tensors.observations import Carried
from precision_lint.tensors.semantics import TensorSemantics
from precision_lint.tensors.tensor import Tensor, Trail
from precision_lint.workspace.modules import Site

BOUNDED = frozenset(
    {"sin", "cos", "tanh", "sigmoid", "softmax", "log", "log_softmax", "l2_normalize"}
)
"""Half precision holds the results of these well enough, whatever went in."""


def _marked(value: Value, trail: Trail | None) -> Value:
    def mark(item: object) -> Value:
        concerned = type(item) is Tensor and (item.is_half or item.origin == CLASH)
        return one(item._replace(trail=trail) if concerned and type(item) is Tensor else item)

    return value.map(mark)


def begun(
    scene: TensorSemantics, trail: Trail | None, name: str, operands: Operands, result: Value
) -> Value:
    """The result of an operation, at which a trail may begin."""
    if trail is None:
        return result
    halves = tuple(place for place, value in operands if any(t.is_half for t in value.of(Tensor)))
    scene.vm.observe(observations.Carried(trail.site, trail.site, name, halves, False, "", False))
    return _marked(result, trail)


def _next(trail: Trail, name: str, index: int, operands: Operands) -> Trail | None:
    """What a trail becomes in an operation, whose operand at `index` has it."""
    others = [value for at, (_, value) in enumerate(operands) if at != index]
    numbers = all(number_kind(item) for value in others for item in value.items)
    if name in BOUNDED or name == "cast":
        return None
    if trail.kind == "angle":
        return trail
    if name == "square" or (name == "sqrt" and trail.kind == "clash"):
        return trail._replace(kind="norm")
    power = others[0].only(Const) if name == "pow" and index == 0 and others else None
    inverts = name in ("rsqrt", "reciprocal") or (name == "divide" and index == 1 and numbers)
    if inverts or (power and isinstance(power.value, int | float) and power.value < 0):
        return trail._replace(kind="inverse")
    divides = trail.kind == "norm" and name == "divide" and index == 1
    return (
        None
        if divides or (trail.kind == "inverse" and name == "multiply" and not numbers)
        else trail
    )


def followed(
    scene: TensorSemantics, name: str, operands: Operands, result: Value, site: Site
) -> Value:
    """The result of an operation, with the trail of an operand unless that ends here."""
    found = {
        item.trail: index
        for index, (_, value) in enumerate(operands)
        for item, _ in value.options
        if type(item) is Tensor and item.trail
    }
    kept = None
    for trail, index in found.items():
        if trail.site.scope is not site.scope:
            continue
        after = _next(trail, name, index, operands)
        others = [
            (p, v.of(Tensor)) for p, v in operands if all(t.trail != trail for t in v.of(Tensor))
        ]
        halves = tuple(place for place, tensors in others if any(t.is_half for t in tensors))
        fixed = any(tensor.float32 for _, tensors in others for tensor in tensors)
        goes_on = name != "cast" and any(t.is_half or t.origin == CLASH for t in result.of(Tensor))
        spelt = scene.spelt(trail.dtype, site, *halves) if goes_on and not after else ""
        ends = not after or not goes_on
        scene.vm.observe(observations.Carried(site, trail.site, name, halves, ends, spelt, fixed))
        kept = kept or after
    return _marked(result, kept) if found else result


@remembered
def _trails(facts: Facts) -> dict[Site, list[Carried]]:
    found: dict[Site, list[Carried]] = {}
    for step in dict.fromkeys(step for step, _ in facts.observed_in(Carried)):
        found.setdefault(step.start, []).append(step)
    return found


def trail(facts: Facts, start: Site) -> list[Carried]:
    """The operation at a fault, and those that what it computes goes through."""
    return _trails(facts).get(start, [])
