"""Compares the optimizer steps: scaling, loss, skipping and settings."""

import math

from precision_lint.runtime.compare import tolerance
from precision_lint.runtime.compare.evidence import Evidence, Stage, StepPair, number
from precision_lint.runtime.compare.gradients import compare_gradients
from precision_lint.runtime.compare.updates import compare_updates, rewritten
from precision_lint.runtime.recorder.schema import Optimizer
from precision_lint.runtime.results import Difference, StepSummary


def compare_steps(evidence: Evidence) -> None:
    old_steps, new_steps = (
        {(step["optimizer"], step["number"]): step for step in trace["steps"]}
        for trace in (evidence.original, evidence.migrated)
    )
    pairs = [StepPair(evidence, old_steps[k], new_steps[k]) for k in old_steps if k in new_steps]
    for pair in pairs:
        _compare(pair)
    for index in range(len(evidence.original["optimizers"])):
        compare_gradients([p for p in pairs if p.applied and p.old["optimizer"] == index])
    for key in sorted(old_steps.keys() ^ new_steps.keys()):
        step = old_steps.get(key) or new_steps[key]
        if not evidence.crashed:
            values = ("taken", "not taken") if key in old_steps else ("not taken", "taken")
            message = "only one side takes this training step"
            evidence.add(step["clock"], Stage.ENDING, Difference("steps", message, *values, key[1]))


def _compare(pair: StepPair) -> None:
    old, new = pair.old, pair.new
    # Mixed precision brings a loss scale with it, and that skips the steps which overflow.
    newly_scaled = pair.evidence.enabling and _scaling(pair.optimizers[0], old["scale"]) == "none"
    if not newly_scaled:
        _compare_scaling(pair)
    losses = _compare_loss(pair)
    if not (newly_scaled and new["skipped"]):
        _compare_reaction(pair)
    elif not old["injected"]:
        pair.evidence.lagging.add(old["optimizer"])
        message = (
            f"step {old['number']} overflowed and was skipped, so later updates are not compared"
        )
        pair.evidence.result.note("note", "overflow", message)
    if pair.applied:
        _compare_settings(pair)
        if old["optimizer"] not in pair.evidence.lagging:
            compare_updates(pair)
    scales, skipped = (old["scale"], new["scale"]), (old["skipped"], new["skipped"])
    pair.evidence.result.steps.append(
        StepSummary(pair.label, old["number"], old["injected"], losses, scales, skipped)
    )


def _scaling(optimizer: Optimizer, scale: float) -> str:
    if optimizer["dynamic"]:
        return f"dynamic, at {number(scale)}"
    return "none" if scale == 1 else f"fixed at {number(scale)}"


def _compare_scaling(pair: StepPair) -> None:
    old, new = pair.optimizers
    before, after = _scaling(old, pair.old["scale"]), _scaling(new, pair.new["scale"])
    if old["dynamic"] != new["dynamic"] or (before == "none") != (after == "none"):
        cause, message = "scaling-kind", "the loss scale is of another kind"
        if before == "none":
            cause, message = "scaling-added", "only the migrated run scales its loss"
        elif after == "none":
            cause, message = "scaling-dropped", "the migrated run has no loss scale"
        pair.differs(Stage.SCALING, cause, message, before, after)
    elif pair.old["scale"] != pair.new["scale"]:
        pair.differs(Stage.SCALING, "loss-scale", "the loss scale differs", before, after)
    if old["dynamic"] and new["dynamic"]:
        if old["period"] != new["period"]:
            message = "the scale grows after another number of steps"
            pair.differs(Stage.SCALING, "growth-period", message, old["period"], new["period"])
        if old["multiplier"] != new["multiplier"]:
            factors = old["multiplier"], new["multiplier"]
            pair.differs(Stage.SCALING, "multiplier", "the scale moves by another factor", *factors)


def _compare_loss(pair: StepPair) -> tuple[float | None, float | None]:
    """Judge the scale by its effect on what was differentiated. Return the unscaled losses."""
    old, new = pair.old["objective"], pair.new["objective"]
    if old is None or new is None:
        return None, None
    scaled, limit = pair.optimizers[0]["scales_loss"], pair.evidence.tolerance.loss
    old_scale = pair.old["scale"] if scaled else 1.0
    loss = old / old_scale
    if not (math.isfinite(old) and math.isfinite(new)):  # what follows from it is compared
        return loss, new / old_scale

    def error(scale: float) -> float:
        return abs(new / scale - loss) / max(abs(loss), tolerance.SMALL_LOSS)

    # A migration may start or stop scaling a loop that never did, if it unscales to match.
    declared = pair.new["scale"] if pair.optimizers[1]["scales_loss"] else 1.0
    expected = pair.new["scale"] if scaled and pair.new["scale"] else 1.0
    scales = [expected] if scaled else [expected, declared or 1.0]
    scale = min(scales, key=error)
    if error(scale) > limit and loss and new / loss > 0:
        applied = 2.0 ** round(math.log2(new / loss / expected)) * expected
        if scaled and expected != 1 and error(1.0) <= limit:
            message = "the optimizer has a loss scale, but the loss is not multiplied by it"
            pair.differs(Stage.LOSS, "loss-not-scaled", message, old_scale, 1)
            return loss, new
        if expected != 1 and applied != expected and error(applied) <= limit:
            message = "the loss is multiplied by something other than the optimizer's scale"
            pair.differs(Stage.LOSS, "applied-scale", message, old_scale, applied)
            return loss, new / applied
    if not pair.evidence.within("loss", pair.old["number"], error(scale), limit):
        message = f"the loss is off by {error(scale):.2g}; the tolerance is {limit:.2g}"
        pair.differs(Stage.LOSS, "loss", message, loss, new / scale)
    return loss, new / scale


def _compare_reaction(pair: StepPair) -> None:
    old, new = pair.old, pair.new
    occasion = "the injected non-finite gradient" if old["injected"] else "this step"
    if old["skipped"] != new["skipped"]:
        states = ["skipped" if step["skipped"] else "applied" for step in (old, new)]
        pair.differs(Stage.SKIPPING, "skipped-step", f"only one side skips {occasion}", *states)
        return
    if old["finite"] and not new["finite"] and old["injected"] and rewritten(pair) == "Ftrl":
        message = "Ftrl used to set a weight to zero on a non-finite gradient; now it becomes NaN"
        pair.evidence.result.note("warning", "ftrl-non-finite", message)
    elif old["finite"] != new["finite"]:
        states = ["finite" if step["finite"] else "not finite" for step in (old, new)]
        message = f"the weights stay finite after {occasion} on one side only"
        pair.differs(Stage.UPDATES, "non-finite-weights", message, *states)
    if old["scale"] == new["scale"] and old["next_scale"] != new["next_scale"]:
        message, scales = (
            f"the scale after {occasion} differs",
            (old["next_scale"], new["next_scale"]),
        )
        pair.differs(Stage.UPDATES, "loss-scale", message, *scales)
    counts = old["iterations"], new["iterations"]
    if (
        old["skipped"]
        and counts[0] == counts[1] + 1
        and pair.optimizers[1]["generation"] == "keras3"
    ):
        pair.evidence.result.note(
            "warning",
            "keras3-step-count",
            f"Keras 3 does not count a skipped step: `iterations` is {counts[1]} after step "
            f"{old['number']}, not {counts[0]}. Schedules and Adam's bias correction lag by one "
            "step for each overflow",
        )
    elif counts[0] != counts[1]:
        pair.differs(Stage.UPDATES, "step-count", "the optimizer's `iterations` differs", *counts)


def _compare_settings(pair: StepPair) -> None:
    kinds = [optimizer["kind"] for optimizer in pair.optimizers]
    if kinds[0] != kinds[1]:
        pair.differs(Stage.SETTINGS, "optimizer", "the optimizer is of another class", *kinds)
        return
    old, new = (
        {"learning_rate": step["learning_rate"] or 0.0, **step["settings"]}
        for step in (pair.old, pair.new)
    )
    for name in {**old, **new}:
        if not math.isclose(old.get(name, 0), new.get(name, 0), rel_tol=tolerance.SETTING):
            cause = "learning-rate" if name == "learning_rate" else "hyperparameter"
            message = f"the optimizer's {name} differs"
            pair.differs(Stage.SETTINGS, cause, message, old.get(name), new.get(name))
