"""Dtypes, their limits, and where a tensor's dtype can come from."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

from precision_lint.interpreter.events import AnyObservation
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


class PolicyRef(NamedTuple):
    """A policy, and where it was set. Without a `site`, it is a default or was assumed.

    One that is `project_wide` is a mode of the project, under which code without a caller is
    checked.
    """

    name: str
    site: Site | None = None
    project_wide: bool = False

    def __str__(self) -> str:
        where = f"set at {self.site}" if self.site else "assumed"
        if self.project_wide:
            where += "; no caller was found, so the project's mode is assumed"
        return f"`{self.name}` ({where})"

    def among(self, origins: Mapping[str, "PolicyRef"]) -> "PolicyRef":
        """The same with its site, if it was known only by name."""
        if self.site:
            return self
        # A layer that is given the compute dtype has a policy of that name.
        found = origins.get(self.name) or origins.get(f"mixed_{self.name}")
        return found._replace(name=self.name) if found else self


def attributed(observation: AnyObservation, origins: Mapping[str, PolicyRef]) -> AnyObservation:
    """Tensors know their policy by name alone. Say, in an observation, who set it."""
    fields = vars(observation)
    if "policy" not in fields and "policies" not in fields:
        return observation
    changes: dict[str, Any] = {}
    if policy := fields.get("policy"):
        changes["policy"] = policy.among(origins)
    if policies := fields.get("policies"):
        changes["policies"] = tuple([each.among(origins) for each in policies])
    if all(fields[name] == value for name, value in changes.items()):
        return observation
    made = object.__new__(type(observation))  # `dataclasses.replace` takes five times as long
    vars(made).update(fields, **changes)
    return made


How = Literal[
    "cast",
    "upcast",
    "argument",
    "default",
    "result",
    "variable",
    "layer",
    "data",
    "element",
    "promotion",
]
"""An `element` is taken out of what was made there, and so may have no axes."""


class ExplicitDtype(NamedTuple):
    """A call of `function` chose the dtype, whatever the policy."""

    site: Site
    how: How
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

    def __repr__(self) -> str:
        return "Untraced"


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


def is_autocast(policy: PolicyRef | None) -> bool:
    """Whether a half dtype comes from autocast, and not from a cast that is written out."""
    return policy is not None and policy.name.endswith("autocast")


def is_cast(mode: str) -> bool:
    """Whether a mode is that of one model, whose weights are cast."""
    return mode.endswith(" cast")
