"""The closing lines of `diagnose`. "No findings" stands alone only over a run that went well."""

from collections.abc import Iterator

from precision_lint.report.base import counted
from precision_lint.runtime.diagnosis.request import Diagnosis
from precision_lint.runtime.recorder.schema import Trace

NEARLY_ALL = 0.75
"""A new loss scale skips a few steps while it falls to its level. This share is more than that."""


def unjudged(trace: Trace) -> str:
    """Why a run without findings says nothing about the training, if so."""
    if _skipped_share(trace) < 1:
        return ""
    return (
        f"{_skips(trace)}, so no weight was updated. Let the script take more steps, "
        "or start from a lower loss scale"
    )


def lines(done: Diagnosis, fix: bool, failed: bool) -> Iterator[str]:
    seen, trace = done.examination, done.examination.trace
    yield from (f"note: {note}" for note in seen.notes)
    skipped = _skipped_share(trace)
    if skipped and not failed:
        yield f"{'warning' if skipped >= NEARLY_ALL else 'note'}: {_skips(trace)}"
    if seen.warning:
        yield f"warning: {seen.warning}"
    yield from (f"Fixed {kept}." for kept in done.applied)

    steps, calls = (
        counted(len(trace["steps"]), "training step"),
        counted(len(trace["calls"]), "model call"),
    )
    ran = f"{steps} and {calls} on {trace['runtime']['framework']}"
    if done.diagnostics:
        tried = any(found.fix for found in done.diagnostics)
        offer = (
            " No repair was found that holds in a run." * fix or " --fix tries a repair." * tried
        )
        yield f"Found {counted(len(done.diagnostics), 'finding')} in {ran}.{offer}"
    elif failed:
        return
    elif seen.warning:
        yield f"The script raised an error. Until then, no fault showed in {ran}."
    elif skipped >= NEARLY_ALL:
        yield f"Nearly all steps were skipped, and the cause did not show in {ran}."
    else:
        yield f"No {'other ' * bool(done.applied)}findings in {ran}."


def _skipped_share(trace: Trace) -> float:
    steps = trace["steps"]
    return sum(step["skipped"] for step in steps) / len(steps) if steps else 0


def _skips(trace: Trace) -> str:
    steps = trace["steps"]
    skipped = [step for step in steps if step["skipped"]]
    return (
        f"the loss scale skipped {len(skipped)} of {counted(len(steps), 'step')}, and went from "
        f"{skipped[0]['scale']:g} to {skipped[-1]['next_scale']:g}"
    )
