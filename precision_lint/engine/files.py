"""The findings that one file holds by itself: syntax errors, saved configs, unused comments."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

from precision_lint import frameworks
from precision_lint.config.selection import Selection
from precision_lint.config.suppression import Suppressions
from precision_lint.source import saved_model
from precision_lint.source.diagnostics import Diagnostic, Location
from precision_lint.source.document import Document, SourceError
from precision_lint.source.loading import MAX_BYTES, load

SYNTAX_ERROR = "PRC001", "syntax-error"
UNUSED_SUPPRESSION = "PRC002", "unused-suppression"
LEGACY_CONFIG = "PRC114", "legacy-config"


def unparsed(
    path: Path, problems: Iterable[tuple[str, Location]], selection: Selection
) -> list[Diagnostic]:
    return [
        Diagnostic(*SYNTAX_ERROR, message, path, location, location, _advice(path, message))
        for message, location in problems
        if selection.enabled(SYNTAX_ERROR[0], path)
    ]


def _advice(path: Path, message: str) -> str:
    if message == saved_model.UNREAD or path.suffix.lower() in saved_model.SUFFIXES:
        return saved_model.ADVICE
    return "correct it; until then this code is not checked"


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


def saved(path: Path, stream: IO[bytes], selection: Selection) -> list[Diagnostic]:
    """The findings in a saved config, or in a saved model, which has no lines to point at."""
    is_model, top = path.suffix.lower() in saved_model.SUFFIXES, Location(1, 1)
    try:
        if is_model:
            config = load(Path("config.json"), saved_model.config(path, stream, MAX_BYTES))
        else:
            config = load(path, stream.read())
        entries = [e for each in frameworks.REGISTERED.values() for e in each.stale_entries(config)]
    except SourceError as error:
        return unparsed(path, [(error.message, top if is_model else error.location)], selection)
    if not selection.enabled(LEGACY_CONFIG[0], path):
        entries = []
    if is_model:
        distinct = {entry.message: entry.help for entry in entries}.items()
        return [Diagnostic(*LEGACY_CONFIG, text, path, top, top, tip) for text, tip in distinct]
    locate, used = config.locate, Suppressions(config)
    return [
        Diagnostic(*LEGACY_CONFIG, message, path, locate(start), locate(end), advice)
        for start, end, message, advice in entries
        if not used.suppresses(*LEGACY_CONFIG, start, end)
    ] + unused(config, selection, used)
