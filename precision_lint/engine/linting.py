"""The engine's one entry point. It reads files and returns findings and new text, never writing."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from precision_lint.config.selection import Selection
from precision_lint.config.settings import Settings
from precision_lint.engine import files, interpreter
from precision_lint.engine.outcome import Outcome
from precision_lint.engine.registry import CATALOGUE
from precision_lint.keras import words
from precision_lint.source.document import CONFIG_SUFFIXES, SourceError, load

FEW_FILES = 16


def run(
    paths: Sequence[Path],
    settings: Settings,
    *,
    fix: bool = False,
    contents: Mapping[Path, bytes] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Outcome:
    """Lint the resolved `paths` of one project. `contents` stands in for what is on disk."""
    work = partial(_run, paths, settings, fix, dict(contents or {}), progress or _quiet)
    return interpreter.tuned(work)


def _run(
    paths: Sequence[Path],
    settings: Settings,
    fix: bool,
    contents: dict[Path, bytes],
    progress: Callable[[int, int], None],
) -> Outcome:
    outcome = Outcome([], [], [], {})
    selection = Selection(settings, CATALOGUE)
    python = []
    for path in dict.fromkeys(paths):
        config = path.suffix.lower() in CONFIG_SUFFIXES
        if (config or len(paths) <= FEW_FILES) and path not in contents:
            try:
                contents[path] = path.read_bytes()
            except OSError as error:
                outcome.errors.append(files.cannot_read(path, error))
                continue
        if config or (path in contents and _is_unrelated(path, contents[path])):
            outcome.diagnostics.extend(files.alone(path, contents[path], selection))
        else:
            python.append(path)
    if python:
        from precision_lint.engine import scheduling

        scheduling.lint(python, settings, contents, fix, progress, outcome)
    _attach_documents(outcome, contents)
    return outcome


def _quiet(done: int, total: int) -> None:
    """The progress report of a caller that wants none."""


def _is_unrelated(path: Path, data: bytes) -> bool:
    """Whether no project could put a finding in this file, so that none need be indexed."""
    if path.suffix != ".py" or re.search(words.ANYTHING, data):
        return False
    from precision_lint.analysis.summary import read_imports

    for name, level, _ in read_imports(data):
        top = name.partition(".")[0]
        if level or top not in sys.stdlib_module_names or os.path.exists(path.parent / f"{top}.py"):
            return False
    return True


def _attach_documents(outcome: Outcome, contents: Mapping[Path, bytes]) -> None:
    fixed = {change.after.path: change.after for b in outcome.batches for change in b.changes}
    for diagnostic in outcome.diagnostics:
        paths = {diagnostic.path, *(place.path for place in diagnostic.related)}
        paths.update(edit.path for edit in (diagnostic.fix.edits if diagnostic.fix else ()))
        for path in paths - outcome.documents.keys():
            with suppress(OSError, SourceError):
                outcome.documents[path] = fixed.get(path) or load(
                    path, contents[path] if path in contents else path.read_bytes()
                )
