"""What a run of the engine returns."""

import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from precision_lint.config.settings import Target
from precision_lint.config.targets import Choice, MinVersion
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Change, Document


class Batch(NamedTuple):
    """Changed files that share fixes, so that all of them are written or none."""

    changes: tuple[Change, ...]
    fixed: int
    targets: frozenset[Target] = frozenset()


class AppliedFix(NamedTuple):
    """A finding whose fix was applied, in the text as it was at the time."""

    code: str
    message: str
    summary: str
    risks: tuple[str, ...]
    document: Document
    row: int
    has_target: bool = False
    """Whether the fix was written for one of the targets of `--target`."""
    written: tuple[tuple[Document, int, str], ...] = ()
    """The row of each of its steps, with the new code."""


@dataclass
class Coverage:
    """How much of the linted code the dtype pass checked."""

    layers: int = 0
    checked: int = 0
    """The layers that ran to their end in some half-precision mode."""
    over_limit: int = 0
    """Those that ran in one, but reached the limit on work."""
    modes: set[str] = field(default_factory=set)
    tensors: int = 0
    known: int = 0
    """The tensors, among those that the checked layers assign, whose dtype is known."""
    unreached: dict[tuple[Path, str], str] = field(default_factory=dict)
    """The layers that no mode reaches, each with the policy to assume, if any."""
    unread: dict[Path, str] = field(default_factory=dict)
    """The files that use something whose precision is not read, each with its name."""
    limits: set[str] = field(default_factory=set)
    """Where the analysis stopped short."""

    def merge(self, other: "Coverage") -> None:
        for name, value in vars(other).items():
            setattr(
                self,
                name,
                value + vars(self)[name] if type(value) is int else value | vars(self)[name],
            )


@dataclass
class Outcome:
    """The findings that remain, what to write, and why the job is incomplete, if it is."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    applied: list[AppliedFix] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    documents: dict[Path, Document] = field(default_factory=dict)
    """The final text of every file that a diagnostic or its fix points into."""
    targets: dict[Choice, int] = field(default_factory=dict)
    """How many files had each target, before any fix."""
    min_versions: list[MinVersion | None] = field(default_factory=list)
    """If any file uses PyTorch, the lowest version that the project allows."""
    coverage: Coverage = field(default_factory=Coverage)


def crash_message(what: str, path: Path) -> str:
    """The error for the exception that is being handled."""
    _, error, trace = sys.exc_info()
    if isinstance(error, RecursionError):
        return f"{path}: it is nested too deeply to analyse; simplify it or exclude it"
    last = traceback.extract_tb(trace)[-1]
    cause = f"{type(error).__name__}: {error} at {Path(last.filename).name}:{last.lineno}"
    return f"{path}: {what} crashed ({cause}); the file is left as it was. Please report this"
