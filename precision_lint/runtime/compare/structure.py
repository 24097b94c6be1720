"""Compares what must be exactly alike before any arithmetic: layers, weights and batches."""

from collections.abc import Iterator

from precision_lint.runtime.compare.evidence import Evidence, Stage, number
from precision_lint.runtime.compare.grounds import HALF
from precision_lint.runtime.compare.tolerance import EPSILON
from precision_lint.runtime.recorder.schema import Layer, Trace
from precision_lint.runtime.results import Difference


def _pairs(original: Trace, migrated: Trace) -> Iterator[tuple[Layer, Layer]]:
    """Layers of one class pair up in order, or by name if one side has more of them."""
    partners: dict[int, Layer] = {}
    for kind in {layer["kind"] for layer in original["layers"]}:
        old, new = ([x for x in t["layers"] if x["kind"] == kind] for t in (original, migrated))
        if len(old) == len(new):
            partners.update(zip(map(id, old), new, strict=True))
        else:
            named = {layer["name"]: layer for layer in reversed(new)}
            partners.update({id(x): named.pop(x["name"]) for x in old if x["name"] in named})
    return ((x, partners[id(x)]) for x in original["layers"] if id(x) in partners)


def compare_layers(evidence: Evidence) -> None:
    still_half = any(layer["compute_dtype"] in HALF for layer in evidence.migrated["layers"])
    for old, new in _pairs(evidence.original, evidence.migrated):
        evidence.result.layers += 1
        found = []
        compute = old["compute_dtype"], new["compute_dtype"]
        stored = old["variable_dtype"], new["variable_dtype"]
        # A lost policy moves the output to float32 as well, but leaves nothing in half precision.
        policy_kept = still_half or new["global_policy"].startswith("mixed_")
        if compute[0] in HALF and compute[1] == "float32" and new["is_output"] and policy_kept:
            message = f"the output layer {new['name']} moved from {compute[0]} to float32"
            evidence.result.note("intended", "float32-output", message)
        elif set(compute) <= set(EPSILON):
            if not (evidence.enabling and compute[1] in HALF):
                found.append(("compute-dtype", "the layer computes in another dtype", *compute))
            found.append(("variable-dtype", "the layer's variables have another dtype", *stored))
        products = " and ".join(old.get("products", ())), " and ".join(new.get("products", ()))
        if all(products) and not (evidence.enabling or evidence.crashed):
            found.append(("compute-dtype", "the layer's products have other dtypes", *products))
        for name in sorted(old["noise"].keys() & new["noise"].keys()):
            values = number(old["noise"][name]), number(new["noise"][name])
            found.append(("hyperparameter", f"the layer's {name} differs", *values))
        for cause, message, before, after in found:
            if before != after:
                step = evidence.step_at(old["clock"])
                difference = Difference(cause, message, before, after, step, new["name"])
                evidence.add(old["clock"], Stage.LAYERS, difference)


def compare_weights(evidence: Evidence) -> None:
    original, migrated = evidence.original["weights"], evidence.migrated["weights"]
    for key in {**original, **migrated}:
        old, new = original.get(key), migrated.get(key)
        weight = old or migrated[key]
        if old and new:
            values = old["dtype"], new["dtype"]
            cause, message = "variable-dtype", "the weight has another dtype"
        elif new and evidence.enabling:  # as of a float32 copy to export; training it would show
            continue
        elif weight["trainable"] and not evidence.crashed:
            shape = f"shape ({key.split('_')[-2].replace('x', ', ')})"
            values = (shape, "absent") if old else ("absent", shape)
            cause, message = "weights", "only one side has this weight"
        else:
            continue
        if values[0] != values[1]:
            step = evidence.step_at(weight["clock"])
            difference = Difference(cause, message, *values, step, weight["name"])
            evidence.add(weight["clock"], Stage.WEIGHTS, difference)


def compare_data(evidence: Evidence) -> None:
    for entry in evidence.migrated["replacements"]:
        clock = entry["clock"]
        if entry["shapes"] != entry["reference_shapes"]:
            shapes = str(entry["reference_shapes"]), str(entry["shapes"])
            message, step = "the batch has another shape", evidence.step_at(clock)
            evidence.add(clock, Stage.DATA, Difference("batch", message, *shapes, step))
            continue
        if entry["source"] == "input" and evidence.foreign_input is None:
            evidence.foreign_input = clock
        message = "the migrated script made other data; the original's was used in its place"
        evidence.result.note("warning", "data-replaced", message)
