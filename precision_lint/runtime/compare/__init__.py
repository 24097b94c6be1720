"""Judges a replayed trace against the original's."""

import copy
import statistics
from collections.abc import Callable

from precision_lint.runtime.compare import endings, grounds, structure, tolerance
from precision_lint.runtime.compare.endings import unusable
from precision_lint.runtime.compare.evidence import Evidence, enables
from precision_lint.runtime.compare.outputs import compare_calls
from precision_lint.runtime.compare.steps import compare_steps
from precision_lint.runtime.compare.tolerance import Tolerance
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.results import Result

__all__ = ["compare", "unusable"]

_MAY_BE_ROUNDING = ("outputs", "loss", "gradients", "skipped-step")
# No rounding, and nothing that follows from a rounding, explains these.
_SETTLED = (
    *("crash", "compute-dtype", "variable-dtype", "output-dtype", "output-shape", "weights"),
    *("scaling-dropped", "scaling-added", "scaling-kind", "growth-period", "multiplier"),
    *("optimizer", "hyperparameter", "trained-weights"),
)
_HEADROOM = 3  # times the control's error


def compare(
    original: Trace, migrated: Trace, base: Result, control: Callable[[float], Trace | None]
) -> Result:
    """`base`, with the differences in the order in which they arose, each cause once.

    A deep model can amplify rounding beyond the dtype's tolerance. Where values are the first
    thing to differ, `control` is asked for the original's replay with its weights rounded
    differently, and the tolerances widen to what that alone does.
    """
    if reason := endings.unjudgeable(original, migrated, base.device):
        base.reason = reason
        return base
    coarser = migrated if enables(original, migrated) else original
    usual = tolerance.for_trace(coarser)
    result = _compare(original, migrated, base, usual)
    settled = any(difference.cause in _SETTLED for difference in result.differences)
    if not settled and (reason := grounds.never_finite(original, migrated)):
        base.reason = reason
        return base
    if not result.differences or result.differences[0].cause not in _MAY_BE_ROUNDING:
        return result
    if settled:  # What a control might have excused is not put first.
        result.differences.sort(key=lambda difference: difference.cause not in _SETTLED)
        return result
    jittered = control(tolerance.epsilon(coarser))
    if jittered is None:
        return result
    noise = _noise(_compare(original, jittered, base, usual))
    wider = Tolerance(*(max(a, _HEADROOM * b) for a, b in zip(usual, noise, strict=True)))
    if wider == usual:
        return result
    return _compare_sensitive(original, migrated, base, wider, noise)


def _noise(control: Result) -> Tolerance:
    """The control's errors. For gradients the median counts, as it does against the tolerance."""

    def errors(quantity: str) -> list[float]:
        return [error.value for error in control.errors if error.quantity == quantity] or [0.0]

    typical = (statistics.median_low(errors(name)) for name in ("gradient norm", "gradients"))
    return Tolerance(max(errors("outputs")), max(errors("loss")), *typical)


def _compare_sensitive(
    original: Trace, migrated: Trace, base: Result, wider: Tolerance, noise: Tolerance
) -> Result:
    result = _compare(original, migrated, base, wider)
    cause = (
        f"rounding the original's weights differently moves its own outputs by {noise.outputs:.2g}"
        f" and its gradients by {noise.gradients:.2g}"
    )
    result.note("warning", "sensitive-model", f"{cause}, so the tolerances are wider")
    first = result.differences[0] if result.differences else None
    injected = {step["number"] for step in original["steps"] if step["injected"]}
    if first and first.cause == "skipped-step" and first.step not in injected:
        result.differences = []
        result.reason = (
            f"only one side overflows at step {first.step}, but {cause}; try another --seed"
        )
    elif not first and not wider.is_useful():
        result.reason = f"nothing exact differs, but the values cannot be compared: {cause}"
    return result


def _compare(original: Trace, migrated: Trace, base: Result, limits: Tolerance) -> Result:
    evidence = Evidence(original, migrated, copy.deepcopy(base), limits)
    structure.compare_layers(evidence)
    structure.compare_weights(evidence)
    structure.compare_data(evidence)
    compare_calls(evidence)
    compare_steps(evidence)
    endings.compare_endings(evidence)
    evidence.conclude()
    endings.note_limits(evidence)
    return evidence.result
