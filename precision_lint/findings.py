"""What a rule yields."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.workspace.modules import Site

Because = tuple[Site, str]
Subject = TypeVar("Subject", covariant=True)


@dataclass(frozen=True)
class Finding(Generic[Subject]):
    site: Site
    message: str
    help: str
    subject: Subject
    """What the codemod needs to know."""
    because: Iterable[Because] = ()
    holders: frozenset[Site] = frozenset()
    """The legacy imports and aliases that this code goes through."""
    is_holder: bool = False
    unless: str | None = None
    """The code of a rule that says the same thing better, if that rule is on."""


def set_at(policies: Iterable[PolicyRef]) -> list[Because]:
    """Where these policies were set."""
    return list({p.site: f"`{p.name}` is set here" for p in policies if p.site}.items())


class NoFix(Exception):
    """Raised by a codemod that cannot prove a rewrite. The message says what a person must do."""

    def __init__(self, reason: str, *because: Because) -> None:
        super().__init__(reason)
        self.reason = reason
        self.because = because
