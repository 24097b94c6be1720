"""What `diagnose` sees in a run, as it is stored in the trace."""

from __future__ import annotations

from typing import Literal, TypedDict

LOWEST, HIGHEST = -32, 20
"""A histogram counts zeros, and then the magnitudes in each power of two between these."""
RECEIVER = "."
"""The slot of the tensor whose method is called."""


class Place(TypedDict):
    """An expression, with `ast`'s positions. With columns of -1, it is a whole line."""

    path: str
    span: list[int]


def whole_line(path: str, line: int) -> Place:
    return {"path": path, "span": [line, -1, line, -1]}


class Operand(TypedDict):
    slot: int | str | None  # its position or keyword, if it is written in the expression
    dtype: str
    values: str  # in words, where they are known
    size: int
    made: Place | None
    dtype_from: Place | None  # the first of the operations behind it to give this dtype
    half_from: Place | None  # the last of them to give half precision


class OpRecord(TypedDict):
    """An operation, and where it ran."""

    op: str
    place: Place | None
    in_code: bool  # the place is the expression itself, and not where its layer was made
    layers: list[int]  # those being called, innermost first
    operands: list[Operand]
    arguments: list[Operand]  # of the expression, which may run several operations
    receiver: Place | None  # where the object whose method it calls was made
    clock: int


Kind = Literal[
    "dtype",  # it raised, and ran with other dtypes
    "overflow",
    "invalid",  # a division by zero, the root of a negative number, and the like
    "cast",  # a finite value became infinite on its way into half precision
    "given",  # a value was not finite to begin with
    "ids",
]


class Symptom(TypedDict):
    kind: Kind
    scene: OpRecord
    dtype: str
    detail: str  # the framework's error, or what the value went on to spoil
    later: OpRecord | None  # where an infinity became NaN, or an id was used


class LayerLog(TypedDict):
    name: str
    kind: str
    made: Place | None
    builtin: bool  # its class is one of Keras's
    direct: bool  # `made` is the call of its own class
    compute_dtype: str
    origin: Literal["policy", "chosen", "loaded", "early"]  # of its dtype; early: before the policy
    used: bool  # called or compiled under a mixed policy
    is_output: bool  # it made what a model returned
    output_of: str  # that model's name
    is_consumed: bool  # a loss, or the project's code outside any layer, computed with that
    method: Place | None  # the `call` of a class of the project's
    own_results: list[int]  # the half outputs of a model that `method` made: positions, or -1
    kernel: list[int]  # the shape of its largest weight
    order: int  # among the layers, by when each first returned
    activations: list[int]
    gradients: list[int]
    multiply_adds: dict[str, int]  # of its own forward passes, by dtype
    products: int  # how many operations those were in


class Drift(TypedDict):
    """One output of a layer, in the float32 shadow against the run itself."""

    layer: int
    call: int  # the outermost call that it belongs to
    error: float


LapseKind = Literal[
    "not-scaled",
    "bypassed",
    "unscaled-twice",
    "clipped-scaled",
    "half-parameters",
    "no-update",
    "new-scaler",
    "stale-casts",
]


class ScalerMisuse(TypedDict):
    """A wrong use of PyTorch's `GradScaler`, or of an autocast region."""

    kind: LapseKind
    place: Place | None
    other: Place | None
    scale: float
    raised: bool


class LostUpdate(TypedDict):
    """What one step did to one half-precision weight."""

    optimizer: int
    step: int
    weight: str
    dtype: str
    elements: int  # those whose gradient is not zero
    share: float  # of the gradient's magnitude, in elements that did not move


class RoundedBuffer(TypedDict):
    """A buffer that a cast of its module rounded, and the first result that this spoilt."""

    name: str
    module: str
    dtype: str
    cast: Place | None
    registered: Place | None
    op: str
    used: Place | None
    error: float  # the largest, as a share of the result's largest magnitude


class StalledState(TypedDict):
    """A half tensor that updates in place no longer move."""

    place: Place | None
    dtype: str
    updates: int
    share: float  # of what those updates add
    largest: float


class Probe(TypedDict):
    symptoms: list[Symptom]
    backward: list[Symptom]  # for each step with a non-finite gradient, where that began
    lapses: list[ScalerMisuse]
    lost_updates: list[LostUpdate]
    rounded_buffers: list[RoundedBuffer]
    stalled: list[StalledState]
    failure: OpRecord | None  # the innermost operation that raised, if none has run since
    layers: list[LayerLog]
    drifts: list[Drift]
    differentiated: Place | None  # on PyTorch, the first call of `backward`
    policy: Place | None  # where a half policy was last set
    gpus: dict[str, float]  # by name, the compute capability
    activation_bytes: int  # what the layers return in the largest of the first calls
