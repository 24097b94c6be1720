"""The values that a tensor is known to reach."""

import math
from typing import Literal, NamedTuple

from precision_lint.tensors.dtypes import FLOAT16_MAX, is_extreme
from precision_lint.workspace.modules import Site

Kind = Literal[
    "values",
    "positions",
    "length",
    "shares",
    "probability",
    "bounded",
    "squares",
    "lowest",
    "ids",
    "extent",
    "buffer",
    "rounded",
    "logarithms",
]
SAFE_EPSILON = 1e-4


class Range(NamedTuple):
    """Values from `low` to `high`, which come from `site`.

    `positions` are every whole number in between, and a `length` is that of an axis that may be
    long. `shares` add up to at most one, as a softmax's do, and `logarithms` are theirs. `squares`
    are those of activations, or their sum. `lowest` has the minimum of its dtype somewhere, as a
    mask does. `ids` may be whole numbers of any size, and an `extent` is the difference of two
    tensors. A `buffer` was computed in float32, and is `rounded` once its module is cast.
    """

    low: float
    high: float
    site: Site | None = None
    kind: Kind = "values"

    @property
    def extreme(self) -> float | None:
        """The end, if any, that float16 would make infinite or zero."""
        far = max(self.low, self.high, key=abs)
        return far if self.kind == "values" and is_extreme(far) else None

    @property
    def is_lowest(self) -> bool:
        """Whether twice this is beyond float16, though it is not itself."""
        return self.kind == "lowest" or (
            self.kind == "values" and -FLOAT16_MAX <= self.low < -FLOAT16_MAX / 2
        )

    def __str__(self) -> str:
        if self.kind in ("squares", "lowest", "ids", "extent", "buffer", "rounded", "logarithms"):
            return ""
        if self.kind == "positions" and self.high in (0, math.inf):  # Its end is not known.
            return f"from {self.low:g} upwards"
        return f"{self.low:g} to {self.high:g}" if self.low != self.high else f"{self.low:g}"


SHARES = Range(0, 1, None, "shares")
PROBABILITY = Range(0, 1, None, "probability")
UNIT = Range(-1, 1, None, "bounded")
LOWEST = Range(-math.inf, 0, None, "lowest")
EXTENT = Range(-math.inf, math.inf, None, "extent")
LOGARITHMS = Range(-math.inf, 0, None, "logarithms")
PROBABILITIES = SHARES, PROBABILITY

SQUARING = frozenset({"square", "var", "reduce_variance", "moments"})
_GIVEN = {
    "softmax": SHARES,
    "zeros_like": SHARES,
    "sigmoid": PROBABILITY,
    "log_softmax": LOGARITHMS,
}
_GIVEN |= dict.fromkeys(("sin", "cos", "tanh", "l2_normalize", "normalize", "sign"), UNIT)


def mapped(name: str, old: Range | None, site: Site) -> Range | None:
    """The range of a function of one tensor."""
    kind = old and old.kind
    if name in SQUARING:
        return UNIT if old in (UNIT, *PROBABILITIES) else Range(0, math.inf, site, "squares")
    if (name in ("sum", "mean") and kind == "squares") or (
        name in ("abs", "relu") and old == EXTENT
    ):
        return old
    return _GIVEN.get(name)


def combined(name: str, sides: list[Range | None]) -> Range | None:
    """The range of `left + right` and the like. An unknown factor is taken to be a mask."""
    known = [side for side in sides if side is not None]
    if not known:
        return None
    numbers = [side for side in known if side.kind == "values"]
    others = [side for side in known if side.kind != "values"]
    if name in ("add", "multiply", "where") and any(side.is_lowest for side in known):
        return LOWEST if name != "multiply" or len(known) == 1 else None
    if name == "multiply" and len(sides) == 2:
        return _product(known)
    counting = [side for side in others if side.kind in ("positions", "length")]
    if name in ("add", "subtract") and len(counting) == 1:
        return counting[0]
    first = others[0] if others else None
    if first in PROBABILITIES and numbers and name in ("add", "maximum", "clip"):
        return PROBABILITY if numbers[0].low < SAFE_EPSILON else None
    if first in PROBABILITIES and name == "subtract" and sides[0] and sides[0][:2] == (1, 1):
        return PROBABILITY
    if first and first.kind == "squares" and name in ("add", "maximum", "divide"):
        return first if name != "divide" or first is sides[0] else None
    return first if first == EXTENT and name in ("add", "maximum", "clip") and numbers else None


def _product(known: list[Range]) -> Range | None:
    large = [side for side in known if abs(side.extreme or 0) > 1]
    if large and len(known) == 1:
        return large[0]._replace(low=min(large[0].low, 0), high=max(large[0].high, 0))
    if len(known) == 2 and known[0].kind == known[1].kind == "values":
        ends = [a * b for a in known[0][:2] for b in known[1][:2]]
        return Range(min(ends), max(ends), large[0].site) if large else None
    lengths = [side for side in known if side.kind == "length" and side.high == math.inf]
    if len(known) == 2 and len(lengths) == 1 and all(side.kind != "positions" for side in known):
        return lengths[0] if all(side.high >= 1 for side in known) else None
    return large[0] if large else SHARES if SHARES in known else None
