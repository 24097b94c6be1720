"""How often a loss or gradient has been multiplied by the loss scale, and by which calls."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from precision_lint.interpreter.events import Event
from precision_lint.interpreter.objects import Api, Args
from precision_lint.interpreter.values import EMPTY, Const, Unknown
from precision_lint.tensors.dtypes import PolicyRef

SMALLEST_MANUAL_SCALE = 8


class Call(Event):
    """A call of a framework's function or method, under this `policy`."""

    receiver = result = policy = EMPTY

    def __init__(self, args: Args, api: Api | None = None) -> None:
        self.args = args
        self.api = api


class OptimizerCall(Call):
    """`scalers` says how the optimizer scaled at that moment, and `tensors` holds the losses or
    gradients that were passed to its `method`.
    """

    scalers = tensors = EMPTY
    method = ""


class LossScaled(OptimizerCall):
    float16_under: PolicyRef | None = None
    """The policy under which the loss is itself float16, if it can be."""
    recorded = True
    """Whether a tape was recording."""


class GradientsTaken(OptimizerCall):
    saw_half = True
    """Whether the tape may have recorded anything in half precision."""


class GradientsUnscaled(OptimizerCall): ...


class GradientsApplied(OptimizerCall): ...


class GradientsMeasured(OptimizerCall):
    """They are clipped, or their norm is taken."""

    allows_for_scale = False
    recorded = False
    """Whether a tape was recording, so that the measure goes into a loss as a penalty."""


class Scaling(NamedTuple):
    """`manual` means that arithmetic or unseen code may have scaled it in some other way."""

    kind: Literal["loss", "gradient", "scale"]
    power: int = 0
    manual: bool = False
    native: bool = False
    """Whether it was scaled for an optimizer that unscales by itself."""
    scaled: LossScaled | None = None
    taken: GradientsTaken | None = None
    unscaled: GradientsUnscaled | None = None
    touched: bool = False
    """Whether anything has been computed from it since it was taken or unscaled."""
    measured: tuple[GradientsMeasured, ...] = ()
    factors: tuple[Unknown, ...] = ()
    """What the loss was multiplied by. One is a scale if the gradients are divided by it."""


def combined(
    name: str, items: Sequence[object], scalings: Sequence[Scaling | None], recording: bool
) -> Scaling | None:
    """The scaling of `left * right` and the like. Only a loss that is `recording` can gain one."""
    present = [scaling for scaling in scalings if scaling is not None]
    main = next((scaling for scaling in present if scaling.kind != "scale"), None)
    if name not in ("multiply", "divide") or len(items) != 2:
        if main and name in ("add", "subtract") and _weighs_one_term(items, scalings):
            return main._replace(touched=True, manual=False)
        disagree = len({scaling.power for scaling in present}) > 1
        return main and main._replace(touched=True, manual=main.manual or disagree)
    others = [item for item, scaling in zip(items, scalings, strict=True) if scaling is None]
    large = any(_is_large(item) for item in others)
    if name == "divide" and all(each.kind == "loss" and not each.power for each in present):
        large = False  # A mean over the batch, or over accumulated steps, scales nothing up.
    factors = tuple(item for item in others if isinstance(item, Unknown))
    if not present:
        suspect = recording and (large or (factors and name == "multiply"))
        return Scaling("loss", manual=large, factors=factors) if suspect else None
    left, right = (scaling.power if scaling else 0 for scaling in scalings)
    power = left + right if name == "multiply" else left - right
    if main is None:
        constant = all(isinstance(item, Const) for item in others)
        return Scaling("scale" if constant else "loss", power, manual=not constant)
    if any(scaling.kind == "scale" for scaling in present):
        for measure in main.measured:
            measure.allows_for_scale = True
        return main._replace(power=power, touched=True, native=True, measured=())
    if main.kind == "loss":
        kept = tuple(dict.fromkeys(main.factors + factors))[-4:]
        return main._replace(touched=True, manual=main.manual or large, factors=kept)
    undone = bool(factors) and (main.power > 0 or any(f in main.factors for f in factors))
    inverse = bool(factors and main.factors) and name == "multiply"
    by_hand = large or inverse or len(present) > 1 or (undone and bool(main.factors))
    return main._replace(touched=True, manual=main.manual or by_hand)


def _weighs_one_term(items: Sequence[object], scalings: Sequence[Scaling | None]) -> bool:
    """In `gan + 100 * l1`, the number is a weight. A loss scale multiplies the whole loss."""
    if any(each and (each.kind != "loss" or each.power) for each in scalings):
        return False
    terms = zip(items, scalings, strict=True)
    return any(not isinstance(item, Const) and not (each and each.manual) for item, each in terms)


def _is_large(item: object) -> bool:
    number = item.value if isinstance(item, Const) else None
    return isinstance(number, int | float) and number >= SMALLEST_MANUAL_SCALE
