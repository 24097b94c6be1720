"""The findings that one file holds by itself: syntax errors, saved configs, unused comments."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from precision_lint.config.selection import Selection
from precision_lint.keras import configs
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Document, SourceError, load
from precision_lint.source.parsing import is_plainly_valid

if TYPE_CHECKING:
    from precision_lint.analysis.project import Project
    from precision_lint.config.suppression import Suppressions

SYNTAX_ERROR = "PRC001", "syntax-error"
UNUSED_SUPPRESSION = "PRC002", "unused-suppression"
LEGACY_CONFIG = "PRC114", "legacy-config"


def cannot_read(path: Path, error: OSError) -> str:
    return f"{path}: cannot be read: {error.strerror}"


def checked_with_group(project: Project, path: Path) -> bool:
    """Whether the analysis parses this file anyway, or must see it to judge its comments."""
    return (
        project.summary(path).precision
        or b"PRC" in project.data(path)
        or b"precision-lint" in project.data(path)
    )


def alone(path: Path, data: bytes, selection: Selection) -> list[Diagnostic]:
    """The findings of a file that the analysis has nothing to say about."""
    try:
        document = load(path, data)
        if document.is_python:
            if not is_plainly_valid(document.text):
                document.parse()
            if b"PRC" not in data and b"precision-lint" not in data:
                return unparsed(path, document.problems, selection)
        from precision_lint.config.suppression import Suppressions

        suppressions = Suppressions(document)
        found = [] if document.is_python else _saved_config(document, selection, suppressions)
    except SourceError as error:
        return unparsed(path, (error,), selection)
    return (
        found
        + unparsed(path, document.problems, selection)
        + unused(document, selection, suppressions)
    )


def unparsed(path: Path, errors: tuple[SourceError, ...], selection: Selection) -> list[Diagnostic]:
    advice = "correct it; until then this code is not checked"
    return [
        Diagnostic(*SYNTAX_ERROR, error.message, path, error.location, error.location, advice)
        for error in errors
        if selection.enabled(SYNTAX_ERROR[0], path)
    ]


def unused(document: Document, selection: Selection, used: Suppressions) -> list[Diagnostic]:
    path, locate = document.path, document.locate
    if not selection.enabled(UNUSED_SUPPRESSION[0], path):
        return []
    return [
        Diagnostic(*UNUSED_SUPPRESSION, message, path, locate(start), locate(end), "remove it")
        for start, end, message in used.unused(
            selection.catalogue, lambda code: selection.enabled(code, path)
        )
    ]


def _saved_config(document: Document, selection: Selection, used: Suppressions) -> list[Diagnostic]:
    from precision_lint.source.saved_config import legacy_entries

    path, locate = document.path, document.locate
    return [
        Diagnostic(
            *LEGACY_CONFIG,
            configs.lost(name, scale),
            path,
            locate(start),
            locate(end),
            configs.HELP,
        )
        for name, start, end, scale in legacy_entries(document)
        if selection.enabled(LEGACY_CONFIG[0], path)
        and not used.suppresses(*LEGACY_CONFIG, start, end)
    ]
