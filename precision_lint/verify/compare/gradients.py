"""Compares the gradients that reach the update rule, and names what a constant factor means."""

from __future__ import annotations

import math

from precision_lint.verify.compare import tolerance
from precision_lint.verify.compare.evidence import Stage
from precision_lint.verify.compare.pair import StepPair

SMALL_SHARE = 0.1  # a smaller share of the whole gradient is compared as if it were this large


def compare_gradients(pair: StepPair) -> None:
    evidence, step = pair.evidence, pair.old["number"]
    weights = {**evidence.migrated["weights"], **evidence.original["weights"]}
    for key in sorted(pair.old["gradients"].keys() ^ pair.new["gradients"].keys()):
        states = ("trained", "not trained")[:: 1 if key in pair.old["gradients"] else -1]
        message, name = "only one side trains this weight", weights[key]["name"]
        pair.differs(Stage.GRADIENTS, "trained-weights", message, *states, layer=name)
    measures = {key: found for key, found in pair.new["gradients"].items() if found}
    if not measures:
        return
    norm, reference, dot = tolerance.combined(measures.values())
    errors = {
        key: tolerance.relative(m["distance"], max(m["reference_norm"], SMALL_SHARE * reference))
        for key, m in measures.items()
    }
    worst, limits = max(errors, key=errors.__getitem__), evidence.tolerance
    stretch = tolerance.relative(abs(norm - reference), reference)
    close = evidence.within("gradients", step, errors[worst], limits.gradients)
    same_length = evidence.within("gradient norm", step, stretch, limits.values)
    overflowed = [key for key, m in measures.items() if m["finite"] != m["reference_finite"]]
    cause = "gradients"
    if not same_length and norm and reference and (known := _explain(pair, norm / reference)):
        cause, message = known
    elif overflowed and not pair.old["injected"]:
        worst, message = overflowed[0], "the gradient is finite on one side only"
    elif not same_length and dot > 0.99 * norm * reference:
        message = f"the gradients are {norm / reference:.3g} times the original's"
    elif not close:
        message = f"the gradient is off by {errors[worst]:.2g}; the tolerance is "
        message += f"{limits.gradients:.2g}"
    elif not same_length:
        message = f"the gradient's length is off by {stretch:.2g}; the tolerance is "
        message += f"{limits.values:.2g}"
    else:
        return
    values, name = measures[worst]["worst"], weights[worst]["name"]
    pair.differs(Stage.GRADIENTS, cause, message, *values, layer=name)


def _explain(pair: StepPair, ratio: float) -> tuple[str, str] | None:
    scale, replicas = pair.new["scale"], pair.old["replicas"]

    def near(value: float, factor: float) -> bool:
        return factor > 1 and math.isclose(value, factor, rel_tol=0.15)

    clipped = zip(pair.old["clipped_norms"], pair.new["clipped_norms"], strict=False)
    if any(old and near(new / old, scale) for old, new in clipped):
        return "clipped-while-scaled", f"gradients are clipped while still scaled by {scale:g}"
    if near(ratio, scale):
        return "not-unscaled", f"gradients reach the optimizer still scaled by {scale:g}"
    if near(1 / ratio, scale):
        return "unscaled-twice", f"gradients are divided by the scale of {scale:g} once too often"
    if near(ratio, replicas):
        return "aggregation", f"gradients are summed over the {replicas} replicas once too often"
    if near(1 / ratio, replicas):
        return "aggregation", f"gradients are averaged over the {replicas} replicas, not summed"
    return None
