"""What the parent asks of a recorder, and the trace that it gets back."""

from __future__ import annotations

from typing import Literal, TypedDict

from .measurements import FreeRun, Measurements
from .symptoms import Probe

FORMAT = "precision-lint-trace"
VERSION = 2
MANIFEST = "trace.json"
CONTROL = "control.json"  # optional: the manifest of the original, replayed with jittered weights

Probing = Literal[
    "",
    "run",  # the script as it is, one operation at a time
    "shadow",  # its first step in float32
    "float32",  # all that "run" does, in float32
    "first-step",  # all that "run" does, until a step has been taken
]
Protection = Literal["namespaces", "landlock", "none"]


class Task(TypedDict):
    """One run of one script. With a `reference` the run replays that trace."""

    root: str  # the real project folder
    script: str
    cwd: str
    args: list[str]
    steps: int
    inject_at: dict[str, int]  # optimizer index -> step, where the usual step is never reached
    seed: int
    jitter: float  # the relative error that a control run gives each weight
    watched: dict[str, list[list[int]]]  # by file, the first and last line of some statements
    probe: Probing
    survey: bool  # also note what `enable` needs
    first_scale: float  # where a dynamic loss scale starts, if this is not 0
    free: FreeRun
    variation: int  # what a free run adds to each seed that the script sets
    every_layer: bool  # one that is called alone counts as a model, even without weights
    device: str
    offers_cuda: bool  # on a CPU, a PyTorch script that asks is told that there is a GPU
    tpu: str | None
    timeout: float
    reference: str | None
    folder: str  # the run's own scratch folder, which holds `output` and `log`
    output: str
    log: str
    writable: list[str]  # where the user lets the script really write


class Job(Task):
    """A task, and how the user's files are protected from it."""

    protection: Protection
    image: str  # the folder that stands for "/"; empty with namespaces, which need none
    layers: str  # an empty folder for the layers that namespaces use
    changes: dict[str, str | None]  # for the layers: a path, and a file with its other content
    temporary: str


class Measure(TypedDict):
    """An array of this run against the reference's, over the elements finite in both."""

    norm: float
    reference_norm: float
    distance: float
    dot: float
    finite: bool
    reference_finite: bool
    worst: list[float]  # the reference's value and this run's, where they are furthest apart


class _Products(TypedDict, total=False):
    products: list[str]  # on PyTorch, the dtypes of a module's own matrix products


class Layer(_Products):
    name: str
    kind: str
    clock: int  # how many optimizer steps had run when this was first seen
    compute_dtype: str
    variable_dtype: str
    global_policy: str
    noise: dict[str, float]  # dropout rates and the like, before they were set to zero
    is_output: bool
    where: str  # the project's `file:line` that made it


class Weight(TypedDict):
    name: str
    dtype: str
    trainable: bool
    clock: int


class Call(TypedDict):
    """An outermost call of a model."""

    model: str
    where: str
    clock: int
    dtypes: list[str]
    shapes: list[list[int]]
    outputs: list[Measure | None]


class Optimizer(TypedDict):
    kind: str
    generation: str  # "v2" (the default up to TensorFlow 2.10), "keras2", "keras3" or "pytorch"
    dynamic: bool
    period: int | None
    multiplier: float | None
    scales_loss: bool
    where: str
    wrapped_at: str
    applied_at: str


class Step(TypedDict):
    optimizer: int
    number: int
    clock: int
    replicas: int
    scale: float
    next_scale: float
    objective: float | None  # what was differentiated: the loss, times the scale if it was scaled
    injected: bool
    skipped: bool
    finite: bool
    iterations: int
    learning_rate: float | None
    settings: dict[str, float]
    clipped_norms: list[float]
    sparse: list[str]
    weight_norms: dict[str, float]
    gradients: dict[str, Measure | None]
    updates: dict[str, Measure | None]


class Replacement(TypedDict):
    """Data of this run that was not the reference's."""

    source: str
    clock: int
    shapes: list[list[int]]
    reference_shapes: list[list[int]]


class NonFinite(TypedDict):
    """The first layer to return inf or NaN, in the first call of a model that returned one."""

    layer: str
    where: str
    clock: int


class Ending(TypedDict):
    how: Literal["finished", "stopped", "crashed", "unable"]
    error: str  # the exception's class
    message: str
    where: str
    missing_module: str


class Runtime(TypedDict):
    python: str
    framework: str
    keras: str  # empty where the script uses PyTorch itself


class Trace(Measurements):
    format: str
    version: int
    runtime: Runtime
    step_limit: int
    seed: int
    args: list[str]
    devices: list[str]
    modules: list[str]
    script: str  # its SHA-256
    sources: dict[str, str]  # the same for each module of the project that it imported
    flags: list[str]
    layers: list[Layer]
    weights: dict[str, Weight]
    calls: dict[str, Call]
    optimizers: list[Optimizer]
    steps: list[Step]
    replacements: list[Replacement]
    ran: dict[str, list[int]]  # the first lines of the watched statements that were reached
    cuts: list[str]  # what was cut short, in words
    non_finite: NonFinite | None
    probe: Probe | None
    ending: Ending
