"""Says why mixed precision is no faster: layers that stayed float32, and mere hints."""

from collections.abc import Iterator

from precision_lint.report.base import counted
from precision_lint.runtime.compare.grounds import HALF, ran_half
from precision_lint.runtime.diagnosis.faults import FLOAT32, TOO_LATE, Fault
from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.recorder.symptoms import LayerLog, Probe

TENSOR_CORE_MULTIPLE = 8
SMALL_SIZE = 64  # Below this a product is too small for its shape to matter.
_CAPABILITY = {"float16": 7.0, "bfloat16": 8.0}


def float32_layers(probe: Probe) -> Iterator[Fault]:
    """One for each place. A loaded model that has half layers chose its float32 ones."""
    by_place: dict[str, list[LayerLog]] = {}
    for layer in probe["layers"]:
        if layer["used"] and layer["origin"] in ("loaded", "early") and len(layer["kernel"]) > 1:
            key = str(layer["made"]) if layer["origin"] == "loaded" else ""
            by_place.setdefault(key, []).append(layer)
    for layers in by_place.values():
        if any(layer["compute_dtype"] != "float32" for layer in layers):
            continue
        count, first = counted(len(layers), "layer"), layers[0]
        if first["origin"] == "loaded":
            yield Fault(
                FLOAT32,
                f"this loads {count} with float32 weights and arithmetic, such as "
                f"`{first['name']}`: a saved model keeps its own policy",
                "build the model again under the mixed policy, and load only its weights",
                first["made"],
            )
        else:
            yield Fault(
                TOO_LATE,
                f"float32 stays the dtype of {count} made before this policy, such as "
                f"`{first['name']}`",
                "set the policy before any layer is made",
                probe["policy"] or first["made"],
                ((first["made"], "this layer is made before it"),),
            )


def hints(trace: Trace, probe: Probe) -> Iterator[str]:
    half = [layer for layer in probe["layers"] if layer["compute_dtype"] in HALF]
    if not half:
        if not (running_of(trace).casts_operations and ran_half(trace)):
            yield "no layer computed in half precision"
        return
    odd = [
        f"`{layer['name']}` ({size})"
        for layer in half
        if len(layer["kernel"]) > 1 and "Embedding" not in layer["kind"]
        for size in layer["kernel"][-1:]
        if size > SMALL_SIZE and size % TENSOR_CORE_MULTIPLE
    ]
    if odd:
        more = f" and {len(odd) - 3} more" * (len(odd) > 3)
        yield f"tensor cores work best on multiples of 8, unlike {', '.join(odd[:3])}{more}"
    dtype = half[0]["compute_dtype"]
    for name, capability in probe["gpus"].items():
        if capability < _CAPABILITY[dtype]:
            yield f"the {name} has no tensor cores for {dtype}, so expect little gain in speed"
