"""Compares the weight updates, and knows where Keras itself changed an update rule."""

from precision_lint.runtime.compare import tolerance
from precision_lint.runtime.compare.evidence import Stage, StepPair


def rewritten(pair: StepPair) -> str | None:
    """The optimizer's class, if one side has its old implementation and the other the new."""
    old, new = pair.optimizers
    differs = (old["generation"] == "v2") != (new["generation"] == "v2")
    return old["kind"] if differs and old["kind"] == new["kind"] else None


def _framework_change(pair: StepPair, key: str) -> tuple[str, str] | None:
    """The name and wording of the known change in the update rule that covers this weight."""
    kind, momentum = rewritten(pair), "momentum" in pair.old["settings"]
    if kind == "RMSprop" and not momentum:
        return "rmsprop-epsilon", "RMSprop now adds epsilon under the square root"
    if kind == "Nadam":
        return "nadam-schedule", "Nadam's momentum schedule changed"
    stateful = kind in ("RMSprop", "Adadelta", "Adamax", "Ftrl") or (kind == "SGD" and momentum)
    if stateful and key in pair.old["sparse"]:
        return "sparse-update", f"{kind} now also updates rows that a sparse gradient leaves out"
    if pair.evidence.enabling and key in pair.old["sparse"] and key not in pair.new["sparse"]:
        return "sparse-update", "Keras makes a sparse gradient dense under a mixed policy"
    return None


def _note_repeated_rows(pair: StepPair) -> None:
    """The updates cannot show this, since both runs sum the gradients of a row first."""
    old, new = pair.optimizers
    if old["generation"] == "keras3" or new["generation"] != "keras3" or new["kind"] == "SGD":
        return
    for key in pair.new["sparse"]:
        if weight := pair.evidence.original["weights"].get(key):
            message = (
                f"where a batch uses a row of {weight['name']} several times, Keras 3's "
                f"{new['kind']} does not sum its gradients first, which changes that row's update"
            )
            pair.evidence.result.note("warning", "repeated-rows", message)


def compare_updates(pair: StepPair) -> None:
    _note_repeated_rows(pair)
    evidence, step = pair.evidence, pair.old["number"]
    for key, measure in pair.new["updates"].items():
        if measure is None:
            continue
        weight = evidence.original["weights"][key]
        limit = tolerance.for_update(weight["dtype"])
        # An update is the difference of two rounded weights, so a small one is known less well.
        rounding = 2 * tolerance.EPSILON.get(weight["dtype"], 0) * pair.old["weight_norms"][key]
        error = tolerance.relative(
            measure["distance"], measure["reference_norm"] + rounding / limit
        )
        if error > limit and (change := _framework_change(pair, key)):
            message = (
                f"{change[1]}. At step {step} the update of {weight['name']} has length "
                f"{measure['norm']:.3g}, not {measure['reference_norm']:.3g} (off by {error:.2g})"
            )
            evidence.result.note("warning", change[0], message)
        elif not evidence.within("updates", step, error, limit):
            message = f"equal gradients give an update that is off by {error:.2g}"
            pair.differs(Stage.UPDATES, "updates", message, *measure["worst"], layer=weight["name"])
