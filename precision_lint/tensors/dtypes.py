"""Dtypes, their limits, and where a tensor's dtype can come from."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.workspace.modules import Site

HALF = ("float16", "bfloat16")
FLOATS = (*HALF, "float32", "float64")
INTEGERS = ("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))

FLOAT16_MAX = 65504.0
FLOAT16_OVERFLOW = 65520.0
FLOAT16_UNDERFLOW = 2.0**-25
"""Anything this small rounds to zero."""
FLOAT32_MAX = 3.4028235e38
EXACT_INTEGERS = {"float16": 2048, "bfloat16": 256}


class InForce(NamedTuple):
    """A policy, and where it was set. Without a `site`, it is a default or was assumed.

    `loader` is the script that is taken to load, by name, the code that runs under it.
    """

    name: str
    site: Site | None = None
    loader: Path | None = None

    def __str__(self) -> str:
        where = f"set at {self.site}" if self.site else "assumed"
        if self.loader:
            where += f"; this is taken to be the model that {self.loader.name} loads by name"
        return f"`{self.name}` ({where})"


class Written(NamedTuple):
    """A call of `function` chose the dtype, whatever the policy."""

    site: Site
    how: Literal["cast", "upcast", "argument", "default", "result", "variable", "layer", "data"]
    function: str


ASSUMED = Reason(Why.UNMODELLED, None, "an input of unknown dtype, taken to be the usual one")
CLASH = Reason(Why.UNMODELLED, None, "an operation whose operands disagree in dtype")


class Untraced:
    """Why a dtype is not known. All are equal, so that they do not tell tensors apart."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason

    def __eq__(self, other: object) -> bool:
        return type(other) is Untraced

    def __hash__(self) -> int:
        return 0


def promoted(dtypes: Collection[str]) -> str:
    """The dtype that Keras 3, JAX and PyTorch compute these in."""
    floats = {dtype for dtype in dtypes if dtype in FLOATS}
    if len(floats) > 1:
        return "float64" if "float64" in floats else "float32"
    return max(floats or dtypes, key=lambda dtype: ("64" in dtype, "32" in dtype, dtype != "bool"))


def is_extreme(number: object) -> bool:
    """Whether a number becomes infinite or zero in float16, and was neither before."""
    if isinstance(number, bool) or not isinstance(number, int | float):
        return False
    return FLOAT16_OVERFLOW <= abs(number) < float("inf") or 0 < abs(number) <= FLOAT16_UNDERFLOW
