"""Judges how each run ended, and says what the comparison did not reach."""

import re
from pathlib import Path

from precision_lint.runtime import packages, recognising
from precision_lint.runtime.compare import grounds
from precision_lint.runtime.compare.evidence import Evidence, Stage
from precision_lint.runtime.recorder.schema import Ending, Trace
from precision_lint.runtime.results import Difference

PYTORCH_NOTES = {
    "redirected": "there is no CUDA here, so what the script asks of it ran on the CPU, with "
    "autocast and the scaler on. This checks the protocol, not CUDA's numerics",
    "withheld-cuda": "the script needs more of CUDA than a CPU can stand in for, so it was told "
    "that there is no GPU, and may have turned mixed precision off",
    "one-card": "`nn.DataParallel` used one card, since its other replicas cannot be observed",
    "compile": "`torch.compile` and TorchScript were off, since compiled code cannot be observed",
}
_FLAGS = {
    **PYTORCH_NOTES,
    "aliased": "`tf.keras` was aliased to `keras`; the script used nothing else of TensorFlow",
    "bare-keras": "the script imports `keras`, which beside tf-keras is Keras 3 and is not "
    "observed; use `tf.keras`, or give --python with TensorFlow 2.15",
    "xla": "XLA compilation was turned off, since a compiled step cannot be observed",
    "graph-rewrite": "the mixed-precision graph rewrite does nothing on a CPU; it is not compared",
}


def crash(ending: Ending) -> str:
    where = f" at {ending['where']}" if ending["where"] else ""
    return f"{ending['error']}{where}: {ending['message']}".removesuffix(": ")


def provoked(trace: Trace) -> bool:
    """Whether the run ended in an error that follows from its training being cut short."""
    flags = set(trace["flags"])
    cut_short = trace["ending"]["how"] == "crashed" and bool(flags & {"shortened", "undone"})
    return cut_short and "unexplained-error" not in flags


def cut_short_warning(trace: Trace) -> str:
    return (
        f"the script raised {crash(trace['ending'])}. Its training was cut "
        "short, which explains that, but the code after this line did not run"
    )


def needs_real_cuda(trace: Trace) -> bool:
    """Whether a script that was told of a GPU went on to ask for more than it can be given."""
    ending = trace["ending"]
    about_cuda = re.search(r"(?i)cuda|nccl|gpu|dummy base class", ending["message"])
    return ending["how"] == "crashed" and "offered-cuda" in trace["flags"] and bool(about_cuda)


def unusable(original: Trace) -> str:
    """Why nothing can be verified against this run, if so."""
    ending, flags, steps = original["ending"], original["flags"], original["steps"]
    if ending["how"] == "unable":
        return ending["message"]
    if ending["how"] == "crashed" and not provoked(original):
        framework = original["runtime"]["framework"]
        return f"the original crashes on {framework}: {crash(ending)}{packages.hint(ending)}"
    if "graph-mode" in flags:
        return "the original runs in TensorFlow 1's graph mode, which the verifier cannot observe"
    if not steps and not original["calls"]:
        return "the original never trains or predicts"
    if not steps and "differentiates" in flags:
        kind = recognising.framework_of(original).title
        return f"the original computes gradients, but no step of a {kind} optimizer was seen"
    return ""


def unjudgeable(original: Trace, migrated: Trace, device: str) -> str:
    """Why the migrated run says nothing about the migration, if so."""
    ending = migrated["ending"]
    if ending["how"] == "unable":
        return ending["message"]
    missing = packages.missing(ending)
    ours = any(missing in Path(name).with_suffix("").parts for name in original["sources"])
    if missing and not ours:
        return f"the migrated side's environment lacks `{missing}`{packages.hint(ending)}"
    found = set(migrated["devices"])
    elsewhere = found != set(device.split(" and "))
    if (found or ending["how"] != "crashed") and elsewhere and (found or device != "cpu"):
        places = " and ".join(sorted(found)).upper() or "no known device"
        return f"the weights and outputs were on {places}, not only on the {device.upper()}"
    return ""


def compare_endings(evidence: Evidence) -> None:
    old, new = evidence.original["ending"], evidence.migrated["ending"]
    if old["how"] == "crashed":
        evidence.result.note("warning", "stopped-by-error", cut_short_warning(evidence.original))
    as_far = len(evidence.migrated["steps"]) >= len(evidence.original["steps"])
    alike = as_far and old["error"] == new["error"] and provoked(evidence.migrated)
    if evidence.crashed and not alike:
        clock = max((step["clock"] + 1 for step in evidence.migrated["steps"]), default=0)
        message = "the migrated script crashes"
        difference = Difference("crash", message, "runs", crash(new), evidence.step_at(clock))
        evidence.add(clock, Stage.ENDING, difference._replace(where=new["where"]))


def note_limits(evidence: Evidence) -> None:
    original, result = evidence.original, evidence.result
    steps = original["steps"]
    if original["ending"]["how"] == "stopped":
        message = f"the script was stopped {original['ending']['message']}; later code did not run"
        result.note("note" if steps else "warning", "stopped", message)
    if steps and not any(step["injected"] for step in steps):
        result.note("note", "no-injection", "too few steps ran to inject a non-finite gradient")
    for flag in sorted(_FLAGS.keys() & {*original["flags"], *evidence.migrated["flags"]}):
        result.note(
            "note" if flag in ("aliased", "compile", "xla") else "warning", flag, _FLAGS[flag]
        )
    if evidence.enabling:
        result.note("intended", "mixed-precision", "float32 is compared with mixed precision")
    elif grounds.ran_half(evidence.migrated) and not grounds.ran_half(original):
        message = "to compare float32 with mixed precision, run both on one Keras: --legacy-python"
        result.note("note", "other-keras", message)
    for side, trace in (("original", original), ("migrated run", evidence.migrated)):
        if culprit := grounds.first_non_finite(trace):
            result.note("warning", "non-finite", f"in the {side}, {culprit}")
    if steps and all(any(step.skipped) for step in result.steps) and result.verdict == "equivalent":
        result.reason = "every step overflowed, so no update could be compared"
