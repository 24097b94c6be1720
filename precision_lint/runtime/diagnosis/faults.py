"""Words the symptoms of a run as faults."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from precision_lint.frameworks.running import Advice
from precision_lint.runtime.compare.grounds import HALF
from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.recorder.schema import Optimizer, Trace
from precision_lint.runtime.recorder.symptoms import (
    LayerLog,
    Operand,
    OpRecord,
    Place,
    Probe,
    Symptom,
    whole_line,
)

NON_FINITE, COLLAPSE, FLUSH, JUMP, FLOAT32, RAISES = (f"PRC50{n}" for n in range(1, 7))
STRAY_FLOAT32, MISMATCH, UNEXPECTED, NO_KERNEL, IDS = (
    "PRC204",
    "PRC209",
    "PRC210",
    "PRC211",
    "PRC217",
)
TOO_LATE = "PRC401"
DTYPE_ERRORS = (STRAY_FLOAT32, MISMATCH, UNEXPECTED, NO_KERNEL)

_REFUSED = r"(?i)kernel|find device|allowed values|not supported|unsupported|not implemented"
_HALF_WORD = r"(?i)\b(?:b?float16|(?:dt_)?half|b?fp?16)\b|xf16"
_DECLARED = ("assign", "assign_add", "assign_sub", "write", "scatter")
_TOO_LARGE = "without overflow"
_SUMS = ("Sum", "Mean", "Cumsum", "sum", "mean", "cumsum")
_LOWEST_SCALE = 1.0


class Fault(NamedTuple):
    code: str
    message: str
    help: str
    place: Place | None
    related: tuple[tuple[Place | None, str], ...] = ()
    scene: OpRecord | None = None
    """What to move to float32, if that could repair it."""


def line(where: str, root: Path) -> Place | None:
    """A place from the recorder's `file:line`."""
    name, _, row = where.rpartition(":")
    path = str((root / name).resolve())
    return whole_line(path, int(row)) if name else None


def found(trace: Trace, probe: Probe, root: Path) -> Iterator[Fault]:
    words = running_of(trace).advice
    for symptom in probe["symptoms"]:
        if symptom["kind"] == "dtype":
            yield _dtype_error(symptom["scene"], symptom["detail"], probe, words)
        else:
            yield (_ids if symptom["kind"] == "ids" else _non_finite)(symptom, probe, words)
    if not stopped_by_scaler(probe) and (stuck := stuck_on_a_dtype(trace, probe)):
        fault = _dtype_error(stuck, f"{trace['ending']['error']}: {_gist(trace)}", probe, words)
        yield fault._replace(message=f"{fault.message}. The run could not go on")
    if not probe["lapses"] and all(each["kind"] in ("dtype", "ids") for each in probe["symptoms"]):
        yield from _in_training(trace, probe, root)


def stopped_by_scaler(probe: Probe) -> bool:
    return any(lapse["raised"] for lapse in probe["lapses"])


def stuck_on_a_dtype(trace: Trace, probe: Probe) -> OpRecord | None:
    """Where the script crashed, if its error speaks of half precision."""
    ending = trace["ending"]
    about_half = ending["how"] == "crashed" and re.search(_HALF_WORD, ending["message"])
    return probe["failure"] if about_half else None


def raised_in_half_precision(trace: Trace, probe: Probe, root: Path) -> Fault:
    """The error that the run ended in, given that a run in float32 gets past it."""
    ending, place = trace["ending"], line(trace["ending"]["where"], root)
    scene: OpRecord = {
        "op": ending["error"],
        "place": place,
        "in_code": False,
        "layers": [],
        "operands": [],
        "arguments": [],
        "receiver": None,
        "clock": len(trace["steps"]),
    }
    error = f"{ending['error']}: {_gist(trace)}".removesuffix(": ")
    message = f"this raises an error in half precision, and not in float32 ({error})"
    advice = "compute what this line reads in float32, from the model's last layer on"
    return Fault(RAISES, message, advice, place, _related(scene, probe), scene)


def _gist(trace: Trace) -> str:
    message = trace["ending"]["message"]
    return message if len(message) <= 200 else message[:200] + "..."


def _subject(scene: OpRecord, probe: Probe) -> str:
    layers = [probe["layers"][number] for number in scene["layers"]]
    op = scene["op"].removesuffix("Grad")
    if not layers:
        return "a cast" if op == "Cast" else f"`{op}`"
    name = f"the layer `{layers[0]['name']}`"
    if len(layers) > 1 and layers[1]["kind"] not in ("Functional", "Sequential"):
        name += f" of `{layers[1]['name']}`"  # Each attention layer has its own `query`.
    if scene["op"] == layers[0]["kind"] or (scene["op"] == "Cast" and not scene["in_code"]):
        return name
    return f"`{op}` in {name}"


def half_outputs(scene: OpRecord, probe: Probe) -> list[LayerLog]:
    """Outside any layer, as in a loss, half precision most likely comes from these."""
    outputs = (x for x in probe["layers"] if x["is_output"] and x["compute_dtype"] in HALF)
    return [] if scene["layers"] else list(outputs)


def _operand(operand: Operand) -> str:
    return operand["dtype"] + (f" holding {operand['values']}" if operand["values"] else "")


def _related(
    scene: OpRecord, probe: Probe, values: bool = True
) -> tuple[tuple[Place | None, str], ...]:
    related = []
    for each in scene["operands"]:
        related.append(
            (each["made"], f"this made the {_operand(each) if values else each['dtype']}")
        )
        if values:
            related.append((each["half_from"], "it was last in half precision here"))
        elif each["dtype"] not in HALF:
            related.append((each["dtype_from"], f"the {each['dtype']} begins here"))
    related.append((scene["receiver"], "it is called on this"))
    for layer in half_outputs(scene, probe):
        related.append(
            (layer["made"], f"this layer gives a model's {layer['compute_dtype']} output")
        )
    if scene["layers"] and scene["in_code"]:
        layer = probe["layers"][scene["layers"][0]]
        related.append((layer["made"], f"the layer `{layer['name']}` is made here"))
    return tuple(related)


def _dtype_error(scene: OpRecord, error: str, probe: Probe, words: Advice) -> Fault:
    dtypes = dict.fromkeys(operand["dtype"] for operand in scene["operands"])
    half = next((dtype for dtype in dtypes if dtype in HALF), None)
    others = sorted(
        (dtype for dtype in dtypes if dtype not in HALF), key=lambda d: "float" not in d
    )
    subject = _subject(scene, probe)
    declared = scene["op"] in _DECLARED or scene["op"].endswith("_")  # as PyTorch's in-place ones
    if half and _TOO_LARGE in error:
        code, message = NON_FINITE, f"{subject} is given a number that {half} cannot hold"
        advice = "take the number from `torch.finfo` of the tensor's dtype"
    elif half and re.search(_REFUSED, error):
        code, message = NO_KERNEL, f"{subject} does not take {half} here"
        advice = "cast its input to float32, and its result back"
    elif half and others and not declared:
        code = STRAY_FLOAT32 if others[0] == "float32" else MISMATCH
        message = f"{others[0]} meets {half} in {subject}"
        advice = "cast one to the dtype of the other; keep losses and norms in float32"
    else:
        floats = [dtype for dtype in dtypes if "float" in dtype]
        given = " and ".join(floats if len(floats) > 1 else dtypes)
        code, message = UNEXPECTED, f"{subject} refuses {given or 'half precision'}"
        advice = words.declared_dtype
    related = _related(scene, probe, values=False)
    return Fault(code, f"{message} ({error})", advice, scene["place"], related, scene)


def _non_finite(symptom: Symptom, probe: Probe, words: Advice, stage: str = "") -> Fault:
    scene, later, dtype = symptom["scene"], symptom["later"], symptom["dtype"]
    subject = stage + _subject(scene, probe)
    widen = words.widen_output if half_outputs(scene, probe) else words.widen
    what, advice = {
        "overflow": (f"{subject} overflows {dtype}", widen),
        "invalid": (f"{subject} has no finite result in {dtype}", widen),
        "cast": (
            f"a value beyond 65504 becomes infinite as it enters {subject} in float16",
            "scale the value down, or keep it in float32 until it is small",
        ),
        "given": (f"{subject} is given a value that is not finite", "check the data and weights"),
    }[symptom["kind"]]
    if dtype not in HALF and symptom["kind"] != "given":
        advice = "bound what goes in, as with a clip or an epsilon, and see where that was made"
    shown = [each for each in scene["operands"] if "float" in each["dtype"]]
    if symptom["kind"] == "cast" and scene["op"] != "Cast":
        shown = shown + [each for each in scene["arguments"] if each["dtype"] not in HALF]
    inputs = ", and ".join(_operand(each) for each in shown[:3] if each["values"])
    if inputs and scene["op"] in _SUMS:
        inputs = f"{shown[0]['size']:,} elements of {inputs}"
    step = f" at step {scene['clock'] + 1}" if scene["clock"] else ""
    message = f"{what}{step}" + f", and {symptom['detail']}" * bool(symptom["detail"])
    related = _related(scene, probe)
    if later:
        result = "divides by it" if "divid" in symptom["detail"] else "turns it into NaN"
        related += ((later["place"], f"`{later['op']}` {result}"),)
    message += f". It is given {inputs}" * bool(inputs)
    repairable = scene if symptom["kind"] != "given" else None
    return Fault(NON_FINITE, message, advice, scene["place"], related, repairable)


def _ids(symptom: Symptom, probe: Probe, words: Advice) -> Fault:
    scene, later = symptom["scene"], symptom["later"]
    related = _related(scene, probe)
    if later:
        related += ((later["place"], "they are used as integers here"),)
    if "float" in scene["operands"][0]["dtype"]:
        inputs = (x for x in probe["layers"] if x["kind"] == "InputLayer" and x["used"])
        related += tuple(
            (x["made"], "an input is float32 unless it is given a dtype") for x in inputs
        )
    return Fault(
        IDS,
        f"ids are rounded by {symptom['dtype']} in {_subject(scene, probe)}: {symptom['detail']}",
        words.integer_ids,
        scene["place"],
        related,
        scene,
    )


def _in_training(trace: Trace, probe: Probe, root: Path) -> Iterator[Fault]:
    """What went wrong after a forward pass that was finite."""
    causes = {symptom["scene"]["clock"]: symptom for symptom in probe["backward"]}
    words = running_of(trace).advice

    def blamed(clock: int, code: str, message: str, advice: str, optimizer: Optimizer) -> Fault:
        places = (
            (line(optimizer["applied_at"], root), "the gradients are applied here"),
            (line(optimizer["where"], root), "the optimizer is made here"),
        )
        if clock not in causes:
            return Fault(code, message, advice, places[0][0], places)
        fault = _non_finite(causes[clock], probe, words, "the gradient of ")
        message = f"{message}: {fault.message}"
        fault = fault._replace(code=code, message=message, related=fault.related + places)
        unskipped = optimizer["dynamic"] and code == NON_FINITE  # The scaler expects overflows.
        is_bypassed = unskipped and running_of(trace).scaler_takes_step
        return fault._replace(help=advice) if is_bypassed else fault

    if not trace["steps"] and causes and "scales" not in trace["flags"]:
        yield _non_finite(probe["backward"][0], probe, words, "the gradient of ")
    for index, optimizer in enumerate(trace["optimizers"]):
        steps = [step for step in trace["steps"] if step["optimizer"] == index]
        sunk = next((s for s in steps if s["skipped"] and s["scale"] <= _LOWEST_SCALE), None)
        if spoilt := next((step for step in steps if not step["finite"]), None):
            message = f"step {spoilt['number']} makes the weights non-finite"
            yield blamed(spoilt["clock"], NON_FINITE, message, words.spoilt_weights, optimizer)
        elif sunk:
            skipped = sum(step["skipped"] for step in steps[: steps.index(sunk) + 1])
            message = (
                f"the loss scale falls from {steps[0]['scale']:g} to {sunk['next_scale']:g}, "
                f"and {skipped} of {sunk['number']} steps are skipped"
            )
            advice = "some gradient is not finite at any scale; look for a root or a log at 0"
            yield blamed(sunk["clock"], COLLAPSE, message, advice, optimizer)
