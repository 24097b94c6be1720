"""Words what a run showed to be wrong in the use of PyTorch's `GradScaler` and autocast."""

from collections.abc import Iterator
from typing import NamedTuple

from precision_lint.runtime.diagnosis.faults import Fault
from precision_lint.runtime.recorder.symptoms import LapseKind, Probe


class _Wording(NamedTuple):
    code: str
    message: str
    help: str
    other: str = ""


_WORDINGS: dict[LapseKind, _Wording] = {
    "not-scaled": _Wording(
        "PRC302",
        "this loss is not scaled, yet its gradients go to a scaler",
        "call `scaler.scale(loss).backward()`",
        "the scaler takes them here",
    ),
    "bypassed": _Wording(
        "PRC303",
        "this step applies gradients that are still scaled by {scale:g}",
        "call `scaler.step(optimizer)` in its place, and then `scaler.update()`",
        "the scaled loss is differentiated here",
    ),
    "unscaled-twice": _Wording(
        "PRC304",
        "`unscale_` is called a second time before `update`, which raises",
        "call it once for each step, after the last backward pass",
    ),
    "clipped-scaled": _Wording(
        "PRC307",
        "gradients are clipped while still scaled by {scale:g}",
        "call `scaler.unscale_(optimizer)` before clipping",
        "they are unscaled only here",
    ),
    "no-update": _Wording(
        "PRC308",
        "the scaler has already stepped this optimizer since its last `update`, so this raises",
        "call `scaler.update()` once after the steps of each iteration",
    ),
    "new-scaler": _Wording(
        "PRC309",
        "this scaler is made anew while its optimizer lives on, so its scale returns to {scale:g}",
        "make it once, beside the optimizer",
        "it is used here",
    ),
    "stale-casts": _Wording(
        "PRC408",
        "this region stays open after a step, so it goes on using its casts of the old weights",
        "open the region in each iteration, around the forward pass and the loss",
        "the weights change here",
    ),
    "half-parameters": _Wording(
        "PRC404",
        "the parameters are float16, and the scaler refuses their gradients",
        "keep the parameters in float32, and let `autocast` cast them",
        "it raises here",
    ),
}
CODES = tuple(wording.code for wording in _WORDINGS.values())


def found(probe: Probe) -> Iterator[Fault]:
    for lapse in probe["lapses"]:
        code, message, advice, other = _WORDINGS[lapse["kind"]]
        related = ((lapse["other"], other),)
        yield Fault(code, message.format(scale=lapse["scale"]), advice, lapse["place"], related)
