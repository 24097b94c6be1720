"""What the short runs have shown of a patch."""

import collections
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from precision_lint.report.base import counted
from precision_lint.runtime.compare.grounds import HALF, ran_half
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.recorder.measurements import Checkpoint
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.recorder.symptoms import Probe
from precision_lint.runtime.report import text
from precision_lint.runtime.results import Result

ENOUGH = 0.5
"""Of the multiply-adds. With fewer in half precision, most of the model is still float32."""
SMALL_PRODUCT = 5e7
"""The multiply-adds that a GPU does in float32 in about the time it takes to start a kernel."""


@dataclass
class Proof:
    error: str
    """Why the patched script did not run to its end, unless a finding says so."""
    warning: str
    is_half: bool
    multiply_adds: dict[str, int] = field(default_factory=dict)
    """By dtype. They are counted only in a run that went well."""
    products: int = 0
    heaviest: str = ""
    """The layers with the most multiply-adds in float32."""
    activation_bytes: tuple[int, int] | None = None
    lowest_scale: float | None = None
    settling_steps: int = 0
    has_plain_optimizer: bool = False
    """Whether some optimizer took its steps without a loss scale."""
    gpus: dict[str, float] = field(default_factory=dict)
    result: Result | None = None
    """None if faults remain, since a comparison would only repeat them."""
    checkpoints: list[Checkpoint] = field(default_factory=list)

    def compared(self, original: Trace, result: Result) -> None:
        self.result, lost = result, "the new program has no model with such weights"
        if result.verdict == "equivalent" or self.is_too_sensitive:
            self.checkpoints = [
                result.checkpoints.get(key, {**saved, "error": lost})
                for key, saved in original["survey"]["checkpoints"].items()
                if not saved["error"]
            ]

    @property
    def share(self) -> float | None:
        """Of the multiply-adds, those in half precision. None if none were counted."""
        total = sum(self.multiply_adds.values())
        return sum(self.multiply_adds.get(dtype, 0) for dtype in HALF) / total if total else None

    @property
    def mean_product(self) -> float | None:
        return sum(self.multiply_adds.values()) / self.products if self.products else None

    @property
    def skips(self) -> str:
        """How many of the compared steps overflowed by themselves, in words. Empty if none did."""
        steps = self.result.steps if self.result else []
        skipped = [step for step in steps if step.skipped[1] and not step.injected]
        if not skipped:
            return ""
        return (
            f"{len(skipped)} of {counted(len(steps), 'step')} overflowed, and the loss scale "
            f"skipped {'it' if len(skipped) == 1 else 'them'}. Weight updates were not compared "
            f"from step {skipped[0].step} on"
        )

    @property
    def raised(self) -> str:
        """The error that the shortened training caused in either version, if any."""
        notes = self.result.notes if self.result else []
        return next((n.message for n in notes if n.name == "stopped-by-error"), self.warning)

    @property
    def is_too_sensitive(self) -> bool:
        """Whether rounding alone moves the float32 model so far that single steps prove nothing."""
        result = self.result
        if result is None or result.verdict != "inconclusive":
            return False
        return any(note.name == "sensitive-model" for note in result.notes)

    def obstacles(self) -> Iterator[str]:
        result, share = self.result, self.share
        if self.error:
            yield f"with the patch {self.error}"
        elif share is not None and share < ENOUGH:
            yield f"most of the model still computes in float32, chiefly {self.heaviest}"
        elif not self.is_half:
            yield "with the patch no layer computed in half precision"
        for found in result.differences if result else ():
            where = ", ".join(filter(None, (text.place(found), found.where)))
            values = f"{found.original} in float32, and now {found.migrated}"
            yield f"it differs from float32{where and ' at ' + where}: {found.message} ({values})"
        if result and result.verdict == "inconclusive" and not self.is_too_sensitive:
            yield f"it could not be compared with float32: {result.reason}"
        for each in self.checkpoints:
            if each["error"]:
                yield f"a checkpoint of `{each['model']}` no longer loads: {each['error']}"

    def figures(self) -> Iterator[tuple[str, str]]:
        result, share = self.result, self.share
        if share is not None:
            yield "multiply-adds", f"{math.floor(share * 1000) / 10:g}% in half precision"
        if self.activation_bytes:
            before, after = map(size, self.activation_bytes)
            yield "activations", f"{before} in float32, {after} now"
        if self.lowest_scale:
            steps = counted(self.settling_steps, "step")
            yield (
                "loss scale",
                f"it skips {steps} at the start, as it falls to {self.lowest_scale:g}",
            )
        if result and result.verdict == "equivalent":
            errors = result.largest_errors()
            shown = (errors[name] for name in ("outputs", "loss", "gradients") if name in errors)
            off = ", ".join(f"{e.quantity} {e.value:.1e} of {e.tolerance:.2g}" for e in shown)
            device = result.device.upper()
            yield "agreement", f"as float32 over {text.extent(result)}, on the {device}"
            yield "largest errors", f"{off} allowed"
            if skips := self.skips:
                yield "skipped steps", skips
        if result and (result.verdict == "equivalent" or self.is_too_sensitive):
            yield "coverage", text.grounds(result).get("changes", "")
        if self.checkpoints and not any(each["error"] for each in self.checkpoints):
            models = counted(len(self.checkpoints), "model")
            yield "checkpoints", f"the original's weights load into {models}"

    def notes(self) -> Iterator[str]:
        for note in self.result.notes if self.result else ():
            if note.name == "half-output":
                yield "an output of a model stays in half precision, and the script runs with that"
            elif note.name == "stopped" or (
                note.level == "warning" and note.message != self.raised
            ):
                yield note.message
        if any(each["skips_optimizer"] for each in self.checkpoints):
            yield (
                "Keras skips the optimizer's state in a checkpoint from before, since the "
                "optimizer now has a loss scale"
            )


def of(last: Examination) -> Proof:
    probe, is_whole = last.probe, last.trace["ending"]["how"] != "crashed" or bool(last.warning)
    proof = Proof(
        last.error, last.warning, ran_half(last.trace) or not is_whole, gpus=probe["gpus"]
    )
    if not is_whole:
        return proof
    counts: collections.Counter[str] = collections.Counter()
    for layer in probe["layers"]:
        counts.update(layer["multiply_adds"])
    proof.multiply_adds, proof.heaviest = counts, _heaviest(probe, last.program.root)
    proof.products = sum(layer["products"] for layer in probe["layers"])
    if last.shadow and last.shadow["activation_bytes"] and probe["activation_bytes"]:
        proof.activation_bytes = last.shadow["activation_bytes"], probe["activation_bytes"]
    proof.lowest_scale = settled_scale(last.trace)
    proof.settling_steps = sum(step["skipped"] for step in last.trace["steps"])
    unscaled = {step["optimizer"] for step in last.trace["steps"] if step["scale"] == 1}
    proof.has_plain_optimizer = any(not last.trace["optimizers"][n]["dynamic"] for n in unscaled)
    return proof


def settled_scale(trace: Trace) -> float | None:
    """The lowest loss scale, if it fell."""
    steps = trace["steps"]
    fell = any(step["skipped"] for step in steps)
    return min(min(step["scale"], step["next_scale"]) for step in steps) if fell else None


def _heaviest(probe: Probe, root: Path) -> str:
    counts: collections.Counter[str] = collections.Counter()
    for layer in probe["layers"]:
        made = layer["made"]
        place = f" ({os.path.relpath(made['path'], root)}:{made['span'][0]})" if made else ""
        wide = sum(n for dtype, n in layer["multiply_adds"].items() if dtype not in HALF)
        counts[f"`{layer['name']}`{place}"] += wide
    return ", ".join(name for name, _ in (+counts).most_common(3))


def size(count: float) -> str:
    unit, name = next(each for each in ((1e9, "GB"), (1e6, "MB"), (0, "kB")) if count >= each[0])
    return f"{count / (unit or 1e3):.1f} {name}"
