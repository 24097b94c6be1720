"""Words what a run lost to rounding: updates of weights, running state, and digits of buffers."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from precision_lint.report.base import counted
from precision_lint.runtime.diagnosis.faults import Fault, line
from precision_lint.runtime.recorder.schema import Step, Trace
from precision_lint.runtime.recorder.symptoms import LostUpdate, Probe

CODES = STATE, BUFFER, UPDATES = "PRC220", "PRC221", "PRC409"
LOST_SHARE = 0.5
SMALL_LOSS = 1e-4  # Below it, little is left to learn.
NAMED_WEIGHTS = 3


def buffers(probe: Probe) -> Iterator[Fault]:
    """One finding stands for the same buffer of every module of a class."""
    alike = {(repr(b["cast"]), b["module"], b["name"]): b for b in probe["rounded_buffers"]}
    for buffer in alike.values():
        yield Fault(
            BUFFER,
            f"this cast rounds the buffer `{buffer['name']}` of `{buffer['module']}` to "
            f"{buffer['dtype']}, which moves a result of `{buffer['op']}` by "
            f"{buffer['error']:.0%} of its largest value",
            "cast only the parameters, or compute the buffer again in float32 after the cast",
            buffer["cast"],
            (
                (buffer["registered"], "the buffer is registered here"),
                (buffer["used"], "the error shows here"),
            ),
        )


def stalled(probe: Probe) -> Iterator[Fault]:
    for state in probe["stalled"]:
        yield Fault(
            STATE,
            f"a {state['dtype']} tensor that holds up to {state['largest']:.3g} stops moving: "
            f"{state['share']:.0%} of what {state['updates']} updates in a row add rounds to zero",
            "keep it in float32, and cast a copy where half precision is needed",
            state["place"],
        )


def updates(trace: Trace, probe: Probe, root: Path, notes: list[str]) -> Iterator[Fault]:
    """Each optimizer is judged by the step in which it loses least."""
    for index, optimizer in enumerate(trace["optimizers"]):
        steps = [s for s in trace["steps"] if s["optimizer"] == index and not s["skipped"]]
        judged = {step["number"] for step in steps if step["finite"] and not _has_converged(step)}
        own = (u for u in probe["lost_updates"] if u["optimizer"] == index and u["step"] in judged)
        measured = [list(weights) for _, weights in groupby(own, lambda update: update["step"])]
        best = min(measured, key=_share, default=[])
        if _share(best) <= LOST_SHARE:
            continue
        dtypes = " and ".join(sorted({update["dtype"] for update in best}))
        lost = f"{_share(best):.0%} of the update of the {dtypes} weights rounds to zero"
        if len(steps) > 1 and _rate(steps[-1]) > _rate(steps[-2]):
            notes.append(f"{lost}, but the learning rate is still rising; raise --steps to judge")
            continue
        yield Fault(
            UPDATES,
            lost
            + f", in the best of {len(measured)} steps" * (len(measured) > 1)
            + _worst(trace, best),
            "keep the weights in float32, and compute under autocast or a `mixed_` policy",
            line(optimizer["applied_at"], root),
            ((line(optimizer["where"], root), "the optimizer is made here"),),
        )


def _share(weights: list[LostUpdate]) -> float:
    elements = sum(each["elements"] for each in weights)
    return sum(each["share"] * each["elements"] for each in weights) / max(elements, 1)


def _has_converged(step: Step) -> bool:
    return step["objective"] is not None and abs(step["objective"]) < SMALL_LOSS * step["scale"]


def _rate(step: Step) -> float:
    others = (value for name, value in step["settings"].items() if name.startswith("lr in group"))
    return (step["learning_rate"] or 0.0) + sum(others)


def _worst(trace: Trace, weights: list[LostUpdate]) -> str:
    losing = [each for each in weights if each["share"] > LOST_SHARE]
    losing.sort(key=lambda each: (round(each["share"], 2), each["elements"]), reverse=True)
    named = [
        f"`{trace['weights'][each['weight']]['name']}` loses {each['share']:.0%}"
        for each in losing[:NAMED_WEIGHTS]
    ]
    if others := len(losing[NAMED_WEIGHTS:]):
        named.append(f"and over half is lost in {counted(others, 'other weight')}")
    return ": " + ", ".join(named)
