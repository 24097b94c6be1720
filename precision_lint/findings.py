"""What a rule yields."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from precision_lint.analysis.modules import Site

Because = tuple[Site, str]


class Finding(NamedTuple):
    site: Site
    message: str
    help: str
    subject: Any = None
    """What the codemod needs to know."""
    because: Iterable[Because] = ()
    holders: frozenset[Site] = frozenset()
    """The legacy imports and aliases that this code goes through."""
    unless: str | None = None
    """The code of a rule that says the same thing better, if that rule is on."""


class NoFix(Exception):
    """Raised by a codemod that cannot prove a rewrite. The message says what a person must do."""

    def __init__(self, reason: str, *because: Because) -> None:
        super().__init__(reason)
        self.reason = reason
        self.because = because
