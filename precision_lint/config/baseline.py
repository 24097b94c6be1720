"""Records known findings, so that only new ones are reported.

A finding is known by its file, its rule and the text of its line, so it survives moving.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from precision_lint.config.selection import SYNTAX_ERROR, Selection
from precision_lint.config.table import ConfigError
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Document

VERSION = 1


class _Key(NamedTuple):
    path: str
    code: str
    source: str


def new_findings(
    path: Path, diagnostics: list[Diagnostic], documents: Mapping[Path, Document]
) -> list[Diagnostic]:
    """The diagnostics that the baseline at `path` does not hold."""
    known = read(path)
    result = []
    for diagnostic, key in zip(diagnostics, _keys(path, diagnostics, documents), strict=True):
        if known[key] > 0:
            known[key] -= 1
        else:
            result.append(diagnostic)
    return result


def unmatched(
    path: Path,
    diagnostics: list[Diagnostic],
    documents: Mapping[Path, Document],
    checked: Mapping[Path, Selection],
) -> Counter[tuple[Path, str]]:
    """By file and code, the recorded findings that are gone although their rule ran there."""
    unparsed = {found.path for found in diagnostics if found.code == SYNTAX_ERROR}
    missing = read(path) - Counter(_keys(path, diagnostics, documents))
    gone: Counter[tuple[Path, str]] = Counter()
    for key, file in _looked_for(path, missing, checked).items():
        if file not in unparsed:
            gone[file, key.code] += missing[key]
    return gone


def _looked_for(
    path: Path, keys: Iterable[_Key], checked: Mapping[Path, Selection]
) -> dict[_Key, Path]:
    """The entries whose rule ran on their file, each with that file."""
    files = {_relative(file, path): file for file in checked}
    return {
        key: file
        for key in keys
        if (file := files.get(key.path)) and checked[file].enabled(key.code, file)
    }


def write(
    path: Path,
    diagnostics: list[Diagnostic],
    documents: Mapping[Path, Document],
    checked: Mapping[Path, Selection],
) -> None:
    """Record the findings, and keep those of existing files and rules that were not checked."""
    from precision_lint.source.writing import replace

    known = Counter(_keys(path, diagnostics, documents))
    recorded = read(path) if path.exists() else Counter()
    replaced = _looked_for(path, recorded, checked)
    for key, count in recorded.items():
        if key not in replaced and (path.parent / key.path).exists():
            known[key] = count
    findings = [{**key._asdict(), "count": count} for key, count in sorted(known.items())]
    text = json.dumps({"version": VERSION, "findings": findings}, indent=2) + "\n"
    try:
        replace(path.resolve(), text.encode())
    except OSError as error:
        raise ConfigError(f"{path}: cannot write the baseline: {error.strerror}") from None


def read(path: Path) -> Counter[_Key]:
    """How often each finding is known. Raises `ConfigError`."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != VERSION:
            raise ConfigError(
                f"{path}: the baseline has format version {stored['version']!r}, and this release "
                f"reads {VERSION}; upgrade precision-lint, or delete the file and write it again"
            )
        known: Counter[_Key] = Counter()
        for entry in stored["findings"]:
            known[_Key(*(str(entry[field]) for field in _Key._fields))] += entry["count"]
    except FileNotFoundError:
        raise ConfigError(f"{path}: no such baseline; create it with --write-baseline") from None
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the baseline: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: the baseline is not valid JSON: {error}") from None
    except (KeyError, TypeError):
        raise ConfigError(f"{path}: this is not a precision-lint baseline") from None
    return known


def source_of(diagnostic: Diagnostic, documents: Mapping[Path, Document]) -> str:
    """A finding's first line, in a form that reformatting leaves alone."""
    document = documents.get(diagnostic.path)
    line = document.line(diagnostic.start) if document else ""
    # A saved config is often one enormous line, so only the part at the finding counts.
    source = line if len(line) <= 200 else line[diagnostic.start.column - 1 :][:200]
    return "".join(source.split()).replace("'", '"')


def _keys(
    baseline: Path, diagnostics: Iterable[Diagnostic], documents: Mapping[Path, Document]
) -> Iterable[_Key]:
    name = cache(_relative)
    for diagnostic in diagnostics:
        source = source_of(diagnostic, documents)
        yield _Key(name(diagnostic.path, baseline), diagnostic.code, source)


def _relative(file: Path, baseline: Path) -> str:
    return Path(os.path.relpath(file, baseline.parent.resolve())).as_posix()
