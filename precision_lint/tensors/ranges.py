"""The values that a tensor is known to reach."""

import math
from typing import Literal, NamedTuple

from precision_lint.tensors.dtypes import is_extreme
from precision_lint.workspace.modules import Site


class Range(NamedTuple):
    """Values from `low` to `high`, which come from `site`.

    `positions` are every whole number in between. A `length` is that of an axis that may be long,
    and `shares` add up to at most one, as a softmax's do.
    """

    low: float
    high: float
    site: Site | None = None
    kind: Literal["values", "positions", "length", "shares"] = "values"

    @property
    def extreme(self) -> float | None:
        """The end, if any, that float16 would make infinite or zero."""
        far = max(self.low, self.high, key=abs)
        return far if self.kind == "values" and is_extreme(far) else None

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" if self.low != self.high else f"{self.low:g}"


LENGTH = Range(0, math.inf, None, "length")
SHARES = Range(0, 1, None, "shares")


def combined(name: str, left: Range | None, right: Range | None) -> Range | None:
    """The range of `left + right` and the like. An unknown factor is taken to be a mask."""
    known = [side for side in (left, right) if side is not None]
    counting = [side for side in known if side.kind in ("positions", "length")]
    if name in ("add", "subtract") and len(counting) == 1:
        return counting[0]
    if name == "multiply" and len(known) == 2 and len(counting) == 1 and LENGTH in counting:
        return LENGTH if all(side.high >= 1 for side in known) else None
    if name == "multiply":
        large = [side for side in known if abs(side.extreme or 0) > 1]
        if large and len(known) == 1:
            return large[0]._replace(low=min(large[0].low, 0), high=max(large[0].high, 0))
        if left and right and left.kind == right.kind == "values":
            ends = [a * b for a in left[:2] for b in right[:2]]
            return Range(min(ends), max(ends), large[0].site) if large else None
        return large[0] if large else SHARES if SHARES in known else None
    return None
