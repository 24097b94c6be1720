"""Compares the outputs of two runs to half precision."""

from __future__ import annotations

import math
from typing import Any

_TOLERANCE = 1e-2


def difference(expected: list[dict[str, Any]], found: list[dict[str, Any]]) -> str | None:
    """How the outputs differ by more than a hundredth of each one's largest magnitude."""
    if [each["shape"] for each in expected] != [each["shape"] for each in found]:
        return "the outputs have other shapes"
    for index, (old, new) in enumerate(zip(expected, found, strict=True)):
        scale = max((abs(value) for value in old["values"] if math.isfinite(value)), default=0)
        for a, b in zip(old["values"], new["values"], strict=True):
            both_nan = math.isnan(a) and math.isnan(b)
            if not (both_nan or math.isclose(a, b, abs_tol=_TOLERANCE * scale)):
                return f"output {index} has {b:.5g} for {a:.5g}, on a scale of {scale:.5g}"
    return None
