"""Finds what only the same step in float32 shows: a jump in the error, and lost gradients."""

import math
from collections.abc import Iterator
from pathlib import Path

from precision_lint.report.base import counted
from precision_lint.runtime.compare.grounds import HALF
from precision_lint.runtime.compare.tolerance import EPSILON
from precision_lint.runtime.diagnosis.faults import FLUSH, JUMP, Fault, line
from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.recorder.symptoms import LOWEST, LayerLog, OpRecord, Probe

LARGE_ERROR = 0.1
JUMP_FACTOR = 16  # times the largest error before it. A deep model's error grows by less.
LOST_SHARE = 0.3  # of a gradient's length
SMALLEST_NORMAL = -14  # float16 has fewer digits below this power of two, and none below -24


def jumps(trace: Trace, probe: Probe, shadow: Probe) -> Iterator[Fault]:
    """The first one, since every later error follows from it."""
    before: dict[int, float] = {}
    for drift in shadow["drifts"]:
        layer, error = probe["layers"][drift["layer"]], drift["error"]
        earlier = before.get(drift["call"], 0.0)
        floor = max(earlier, EPSILON.get(layer["compute_dtype"], 0.0) / 2)
        rounds = layer["compute_dtype"] in HALF or earlier
        if rounds and error > max(LARGE_ERROR, JUMP_FACTOR * floor):
            scene: OpRecord = {
                "op": layer["kind"],
                "place": layer["made"],
                "in_code": False,
                "layers": [drift["layer"]],
                "operands": [],
                "arguments": [],
                "receiver": None,
                "clock": 0,
            }
            yield Fault(
                JUMP,
                f"the output of the layer `{layer['name']}` is {error:.0%} away from float32's"
                + f"; no earlier layer's is more than {earlier:.2%} away" * bool(earlier),
                running_of(trace).advice.widen_layer,
                layer["made"],
                scene=scene,
            )
            return
        before[drift["call"]] = max(earlier, error)


def flushed(trace: Trace, probe: Probe, shadow: Trace, root: Path) -> Iterator[Fault]:
    """A kernel's gradient is far from float32's, and those that it is made of are out of range."""
    for step in shadow["steps"][:1]:
        layers = {layer["name"]: layer for layer in probe["layers"] if _underflows(layer)}
        lost: dict[str, float] = {}
        # A gradient that is truly zero, as of the queries for a single key, is rounding noise.
        norms = [measure["norm"] for measure in step["gradients"].values() if measure]
        noise = EPSILON["float32"] * math.hypot(*norms)
        for key, measure in step["gradients"].items():
            name = shadow["weights"][key]["name"].partition("/")[0]
            is_kernel = "x" in key.split("_")[-2]  # A bias before a norm has no true gradient.
            if name in layers and is_kernel and measure and measure["norm"] > noise:
                share = measure["distance"] / measure["norm"]
                if share > LOST_SHARE:
                    lost[name] = min(share, 1.0)
        if lost:
            name = max(reversed(lost), key=lambda each: round(lost[each], 1))
            optimizer, scale = trace["optimizers"][step["optimizer"]], step["scale"]
            scaled = optimizer["scales_loss"] and scale != 1
            yield Fault(
                FLUSH,
                f"the gradients of {counted(len(lost), 'layer')} are too small for float16, "
                + (f"even scaled by {scale:g}" if scaled else "and the loss is not scaled")
                + f": that of `{name}` is {lost[name]:.0%} away from float32's",
                "raise the loss scale, or multiply the loss by a constant"
                if scaled
                else running_of(trace).advice.add_scaling,
                line(optimizer["applied_at"], root),
                (
                    (layers[name]["made"], f"the layer `{name}` is made here"),
                    (probe["differentiated"], "the loss is differentiated here"),
                    (line(optimizer["where"], root), "the optimizer is made here"),
                ),
            )


def _underflows(layer: LayerLog) -> bool:
    counts = layer["gradients"]
    normal = counts[SMALLEST_NORMAL - LOWEST + 1 :]
    return layer["compute_dtype"] == "float16" and bool(counts) and sum(normal) * 100 < sum(counts)
