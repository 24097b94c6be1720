"""States what a verdict rests on, and withdraws an "equivalent" that rests on nothing."""

import math
from collections.abc import Sequence

from precision_lint.runtime import statements
from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.results import Grounds, Result
from precision_lint.runtime.statements import Statement

HALF = ("float16", "bfloat16")


def ran_half(trace: Trace) -> bool:
    dtypes = [layer["compute_dtype"] for layer in trace["layers"]]
    dtypes += [dtype for call in trace["calls"].values() for dtype in call["dtypes"]]
    return any(dtype in HALF for dtype in dtypes)


def policies(trace: Trace) -> dict[str, int]:
    """How many layers had each policy."""
    counts: dict[str, int] = {}
    for layer in trace["layers"]:
        compute = layer["compute_dtype"]
        name = compute if compute == layer["variable_dtype"] else f"mixed_{compute}"
        if "float" in compute:
            counts[name] = counts.get(name, 0) + 1
    return dict(sorted(counts.items(), key=lambda item: -item[1]))


def state(
    result: Result, original: Trace, migrated: Trace, program: Program, changed: Sequence[Statement]
) -> None:
    missed = [s for s in changed if s.first not in migrated["ran"].get(str(s.path), ())]
    places = [statement.place(program.root) for statement in missed]
    cuts = migrated["cuts"] + ["the script was stopped " + migrated["ending"]["message"]] * (
        migrated["ending"]["how"] == "stopped"
    )
    result.evidence = Grounds((policies(original), policies(migrated)), len(changed), places, cuts)
    if result.verdict != "equivalent":
        return
    if _what_ran(original) == _what_ran(migrated):
        message = "both runs had the same Python files, framework and device, so this shows little"
        result.note("warning", "same-code", message)
    reasons = []
    scaled = any(step["scale"] != 1 for trace in (original, migrated) for step in trace["steps"])
    idle = not (ran_half(original) or ran_half(migrated) or scaled)
    if idle and (place := statements.set_up(program)):
        reasons.append(
            f"no layer computed in half precision and no loss was scaled, so the set-up at {place} "
            "was not tested"
        )
    if changed and len(missed) == len(changed):
        reasons.append(f"no changed statement ran; the first is at {places[0]}")
    if reasons:
        result.reason = ", and ".join(reasons) + ". Give the arguments that reach it after `--`"


def _what_ran(trace: Trace) -> object:
    return trace["script"], trace["sources"], trace["runtime"], trace["devices"]


def never_finite(original: Trace, migrated: Trace) -> str:
    """Two runs that both go wrong from the start agree on nothing."""
    losses = [[step["objective"] for step in trace["steps"]] for trace in (original, migrated)]
    if not all(losses) or any(x is None or math.isfinite(x) for side in losses for x in side):
        return ""
    culprit = first_non_finite(migrated) or first_non_finite(original)
    return (
        f"the loss is never finite on either side{culprit and ', and ' + culprit}. "
        "`precision-lint diagnose` says why"
    )


def first_non_finite(trace: Trace) -> str:
    if not (found := trace["non_finite"]):
        return ""
    made = f" (made at {found['where']})" if found["where"] else ""
    return f"the first non-finite output is that of the layer `{found['layer']}`{made}"
