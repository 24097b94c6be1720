"""Findings as plain data: what the engine returns and the reports print."""

from pathlib import Path
from typing import Literal, NamedTuple

Applicability = Literal["safe", "unsafe"]


class Location(NamedTuple):
    """A place in a file. Rows and columns count characters from 1; rows restart in each cell."""

    row: int
    column: int
    cell: int | None = None


class Related(NamedTuple):
    """Another place that explains a finding, such as the line that sets the policy."""

    path: Path
    start: Location
    end: Location
    message: str


class Replacement(NamedTuple):
    """One edit of a fix."""

    path: Path
    start: Location
    end: Location
    content: str


class Suggestion(NamedTuple):
    """A fix. For an unsafe one, the message says what it changes or assumes."""

    applicability: Applicability
    message: str
    edits: tuple[Replacement, ...]


class Diagnostic(NamedTuple):
    """One finding. `help` says what to do and, without a fix, why there is none."""

    code: str
    name: str
    message: str
    path: Path
    start: Location
    end: Location
    help: str = ""
    fix: Suggestion | None = None
    related: tuple[Related, ...] = ()
