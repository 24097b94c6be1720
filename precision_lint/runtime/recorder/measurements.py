"""What the runs of `enable` add to a trace."""

from __future__ import annotations

from typing import Literal, TypedDict

ActionKind = Literal["model", "loss", "banned", "backward", "grad", "step", "reading"]
FreeRun = Literal[
    "",
    "curve",  # the script trains as it would, and only its loss is read
    "timing",  # likewise, and only the clock is read
]


class RunningLine(TypedDict):
    path: str
    line: int
    in_model: bool  # it is in a method of a module
    tensors: list[str]  # the variables that hold floating-point tensors, for a banned function


class Action(TypedDict):
    """A part of a PyTorch training step, with the project's lines that led to it."""

    kind: ActionKind
    stack: list[RunningLine]


class Checkpoint(TypedDict):
    """One Keras model's weights, saved or loaded."""

    model: str
    error: str
    skips_optimizer: bool


class Survey(TypedDict):
    actions: list[Action]
    checkpoints: dict[str, Checkpoint]
    classes: list[str]  # of the layers, losses and metrics that were made, with their bases
    inputs: list[str]  # the files and folders that the script read


class Curve(TypedDict):
    """The steps of one optimizer."""

    optimizer: str
    losses: list[float]  # unscaled
    skipped: list[bool]
    scale: float  # after the last step


class Timing(TypedDict):
    seconds: list[float]  # of each step after the warm-up
    peak_bytes: int | None  # of an accelerator's memory
    device: str  # an accelerator's name, or empty on a CPU


class Measurements(TypedDict, total=False):
    survey: Survey
    curves: list[Curve]
    timing: Timing
