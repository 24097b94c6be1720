"""What a run of the engine returns."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Change, Document


class Batch(NamedTuple):
    """Changed files that share fixes, so that all of them are written or none."""

    changes: tuple[Change, ...]
    fixed: int


class Outcome(NamedTuple):
    """The findings that remain, what to write, and why the job is incomplete, if it is."""

    diagnostics: list[Diagnostic]
    batches: list[Batch]
    errors: list[str]
    documents: dict[Path, Document]
    """The final text of every file that a diagnostic or its fix points into."""
