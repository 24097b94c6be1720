"""The findings that one file holds by itself: syntax errors, saved configs, unused comments."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

from precision_lint.config.selection import Selection
from precision_lint.config.suppression import Suppressions
from precision_lint.frameworks.keras import configs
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
    from precision_lint.source.saved_config import legacy_entries

    if path.suffix.lower() not in saved_model.SUFFIXES:
        return _saved_config(path, stream.read(), selection)
    top = Location(1, 1)
    try:
        config = load(Path("config.json"), saved_model.config(path, stream, MAX_BYTES))
        entries = legacy_entries(config)
    except SourceError as error:
        return unparsed(path, [(error.message, top)], selection)
    return [
        Diagnostic(*LEGACY_CONFIG, message, path, top, top, configs.HELP)
        for message in dict.fromkeys(configs.lost(e.class_name, e.loss_scale) for e in entries)
        if selection.enabled(LEGACY_CONFIG[0], path)
    ]


def _saved_config(path: Path, data: bytes, selection: Selection) -> list[Diagnostic]:
    from precision_lint.source.saved_config import legacy_entries

    try:
        document = load(path, data)
        entries = list(legacy_entries(document))
    except SourceError as error:
        return unparsed(path, [(error.message, error.location)], selection)
    locate, used = document.locate, Suppressions(document)
    return [
        Diagnostic(
            *LEGACY_CONFIG,
            configs.lost(name, scale),
            path,
            locate(start),
            locate(end),
            configs.HELP,
        )
        for name, start, end, scale in entries
        if selection.enabled(LEGACY_CONFIG[0], path)
        and not used.suppresses(*LEGACY_CONFIG, start, end)
    ] + unused(document, selection, used)
