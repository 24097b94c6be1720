"""Compares what the models returned."""

from precision_lint.runtime.compare.evidence import Evidence, Stage, number
from precision_lint.runtime.compare.grounds import HALF
from precision_lint.runtime.compare.tolerance import EPSILON, relative
from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.recorder.schema import Call
from precision_lint.runtime.results import Difference


def compare_calls(evidence: Evidence) -> None:
    for key, old in evidence.original["calls"].items():
        new, clock = evidence.migrated["calls"].get(key), old["clock"]
        step = evidence.step_at(clock)
        if new is not None and new["shapes"] == old["shapes"]:
            evidence.result.calls += 1
            _compare_call(evidence, old, new, step)
        elif new is not None:
            shapes = str(old["shapes"]), str(new["shapes"])
            message = "the model's output has another shape"
            difference = Difference("output-shape", message, *shapes, step, new["model"])
            evidence.add(clock, Stage.DTYPES, difference)
        elif not evidence.crashed:
            message, shapes = "a call of the model is missing", (str(old["shapes"]), "no call")
            evidence.add(
                clock, Stage.ENDING, Difference("calls", message, *shapes, step, old["model"])
            )


def _compare_call(evidence: Evidence, old: Call, new: Call, step: int | None) -> None:
    clock, model, result = old["clock"], new["model"], evidence.result
    for before, after, measure in zip(old["dtypes"], new["dtypes"], new["outputs"], strict=True):
        widened = before in HALF and after == "float32"
        if widened and all(note.name != "float32-output" for note in result.notes):
            if any(layer["compute_dtype"] in HALF for layer in evidence.migrated["layers"]):
                message = f"the output of {model} moved from {before} to float32"
                result.note("intended", "float32-output", message)
            else:
                widened = False
        if evidence.enabling and after in HALF:
            message = f"the output of {model} is now {after}; give its last layer a float32 dtype"
            if not running_of(evidence.migrated).casts_operations:
                result.note("warning", "half-output", message)
        elif before != after and not widened:
            message = "the model's output has another dtype"
            difference = Difference("output-dtype", message, before, after, step, model)
            evidence.add(clock, Stage.DTYPES, difference)
        if measure is None:
            continue
        if before not in EPSILON:  # an index or a mask jumps at a tie, whatever the tolerance
            if measure["distance"]:
                result.note("warning", "integer-output", f"an integer output of {model} differs")
            continue
        error = relative(measure["distance"], measure["reference_norm"])
        applied = widened and measure["finite"]
        if measure["finite"] != measure["reference_finite"] and not applied:
            message = "the output is finite on one side only"
        elif not evidence.within("outputs", step or 0, error, evidence.tolerance.outputs):
            message = f"the output is off by {error:.2g}; the tolerance is "
            message += f"{evidence.tolerance.outputs:.2g}"
        else:
            continue
        values = number(measure["worst"][0]), number(measure["worst"][1])
        evidence.add(clock, Stage.OUTPUTS, Difference("outputs", message, *values, step, model))
