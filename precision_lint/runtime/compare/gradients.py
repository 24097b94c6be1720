"""Compares the gradients that reach the update rule, and names what a constant factor means."""

import math
import statistics
from collections.abc import Sequence

from precision_lint.runtime.compare import tolerance
from precision_lint.runtime.compare.evidence import Stage, StepPair
from precision_lint.runtime.recorder.schema import Measure

SMALL_SHARE = 0.1  # a smaller share of the whole gradient is compared as if it were this large


def compare_gradients(pairs: Sequence[StepPair]) -> None:
    """Compare the steps of one optimizer that both sides applied."""
    for pair in pairs:
        _compare_trained(pair)
    pairs = [pair for pair in pairs if _measures(pair)]
    if not pairs:
        return
    limits = pairs[0].evidence.tolerance
    errors = [max(_errors(pair).values()) for pair in pairs]
    limit = _limit(errors, limits.gradients)
    length_limit = _limit([_stretch(pair) for pair in pairs], limits.gradient_norm)
    for pair in pairs:
        _compare_values(pair, limit, length_limit)


def _limit(errors: Sequence[float], usual: float) -> float:
    """A fault shows in most steps. A ReLU that rounds to the other side of zero shows in one."""
    return usual if statistics.median_low(errors) > usual else tolerance.for_outlier(usual)


def _measures(pair: StepPair) -> dict[str, Measure]:
    return {key: found for key, found in pair.new["gradients"].items() if found}


def _errors(pair: StepPair) -> dict[str, float]:
    floor = SMALL_SHARE * tolerance.combined(_measures(pair).values())[1]
    return {
        key: tolerance.relative(found["distance"], max(found["reference_norm"], floor))
        for key, found in _measures(pair).items()
    }


def _stretch(pair: StepPair) -> float:
    norm, reference, _ = tolerance.combined(_measures(pair).values())
    return tolerance.relative(abs(norm - reference), reference)


def _compare_trained(pair: StepPair) -> None:
    weights = {**pair.evidence.migrated["weights"], **pair.evidence.original["weights"]}
    for key in sorted(pair.old["gradients"].keys() ^ pair.new["gradients"].keys()):
        states = ("trained", "not trained")[:: 1 if key in pair.old["gradients"] else -1]
        message, name = "only one side trains this weight", weights[key]["name"]
        pair.differs(Stage.GRADIENTS, "trained-weights", message, *states, layer=name)


def _compare_values(pair: StepPair, limit: float, length_limit: float) -> None:
    evidence, step = pair.evidence, pair.old["number"]
    measures, errors, stretch = _measures(pair), _errors(pair), _stretch(pair)
    norm, reference, dot = tolerance.combined(measures.values())
    worst = max(errors, key=errors.__getitem__)
    close = evidence.within("gradients", step, errors[worst], limit)
    same_length = evidence.within("gradient norm", step, stretch, length_limit)
    overflowed = [key for key, m in measures.items() if m["finite"] != m["reference_finite"]]
    cause = "gradients"
    if not same_length and norm and reference and (known := _explain(pair, norm / reference)):
        cause, message = known
    elif overflowed and not pair.old["injected"]:
        worst, message = overflowed[0], "the gradient is finite on one side only"
    elif not same_length and dot > 0.99 * norm * reference:
        message = f"the gradients are {norm / reference:.3g} times the original's"
    elif not close:
        message = f"the gradient is off by {errors[worst]:.3g}; the tolerance is {limit:.3g}"
    elif not same_length:
        message = f"the gradient norm is off by {stretch:.3g}; the tolerance is {length_limit:.3g}"
    else:
        return
    values, name = measures[worst]["worst"], evidence.original["weights"][worst]["name"]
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
