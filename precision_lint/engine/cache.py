"""Remembers each file's summary and each group's findings, by content, version and settings.

The cache is one JSON file per project in the user's cache folder. Whatever is wrong with it is
only a miss.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import blake2b
from importlib import import_module
from pathlib import Path
from typing import Any

from precision_lint import __version__
from precision_lint.analysis.project import Footprint
from precision_lint.analysis.summary import Summary
from precision_lint.config.settings import Settings
from precision_lint.source.diagnostics import Diagnostic, Location, Related, Replacement, Suggestion

MAX_RESULTS = 20_000
SETTLED_NS = 2 * 10**9
"""A file this young may change again without its timestamp changing."""


def digest(parts: Iterable[object] | bytes) -> str:
    data = (
        parts if isinstance(parts, bytes) else "\0".join(map(str, parts)).encode(errors="replace")
    )
    return blake2b(data, digest_size=16).hexdigest()


def folder() -> Path:
    chosen = os.environ.get("PRECISION_LINT_CACHE_DIR")
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(chosen or os.path.join(base, "precision-lint")) / "findings"


def _tool_version() -> str:
    """Also covers the source, so that an editable install never reads another version's results."""
    stamps: list[object] = [__version__, sys.version_info[:2]]
    packages = ("precision_lint", "precision_lint.rules", "precision_lint.codemods")
    homes = [home for package in packages for home in import_module(package).__path__]
    for home in homes:
        for parent, folders, names in os.walk(home):
            folders[:] = sorted(set(folders) - {"__pycache__", "runtime"})
            stamps += [os.stat(os.path.join(parent, name)).st_mtime_ns for name in sorted(names)]
    return digest(stamps)


class Cache:
    def __init__(self, settings: Settings) -> None:
        self._path = folder() / f"{digest([settings.root])}.json" if settings.cache else None
        self._version = _tool_version() if settings.cache else ""
        self._stamps: dict[str, Any] = {}
        self._summaries: dict[str, Any] = {}
        self._results: dict[str, Any] = {}
        self._runs: dict[str, Any] = {}
        self._in_use: set[str] = set()
        self._changed = False
        if self._path is not None:
            with suppress(OSError, ValueError, TypeError, RecursionError):
                checksum, _, body = self._path.read_bytes().partition(b"\n")
                if checksum.decode() == self._version + digest(body):
                    self._stamps, self._summaries, self._results, self._runs = json.loads(body)

    def content(self, path: Path) -> tuple[str, bytes | None]:
        """A file's digest, and its bytes if they had to be read. Raises `OSError`."""
        status, name = os.stat(path), str(path)
        stamp = [status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino]
        known = self._stamps.get(name)
        if known is not None and known[0] == stamp:
            return known[1], None
        with open(path, "rb") as file:
            data = file.read()
        found = digest(data)
        if time.time_ns() - max(stamp[:2]) > SETTLED_NS:
            self._stamps[name] = [stamp, found]
            self._changed = True
        return found, data

    def summary(self, content: str) -> Summary | None:
        self._in_use.add(content)
        known = self._summaries.get(content)
        return None if known is None else Summary(*known)

    def keep_summary(self, content: str, summary: Summary) -> None:
        self._summaries[content] = summary
        self._changed = True

    def result(self, key: str) -> list[Diagnostic] | None:
        known = self._results.get(key)
        return None if known is None else [_diagnostic(*fields) for fields in known]

    def keep_result(self, key: str, diagnostics: list[Diagnostic]) -> None:
        if self._path is not None:
            self._results[key] = (
                json.loads(json.dumps(diagnostics, default=str)) if diagnostics else []
            )
            self._changed = True

    def footprints(self, context: str, digests: Mapping[Path, str]) -> dict[Path, Footprint]:
        """What each root loaded when it last ran, if none of that has changed since."""
        by_name = {str(path): path for path in digests}
        found = {}
        for root, (key, signature, names) in self._runs.items():
            loaded = [by_name[name] for name in names if name in by_name]
            if root in by_name and key == digest([context, *(digests[path] for path in loaded)]):
                found[by_name[root]] = Footprint(signature, loaded)
        return found

    def keep_footprints(
        self, context: str, digests: Mapping[Path, str], footprints: Mapping[Path, Footprint]
    ) -> None:
        for root, (signature, loaded) in footprints.items():
            key = digest([context, *(digests[path] for path in loaded)])
            self._runs[str(root)] = [key, signature, [str(path) for path in loaded]]
            self._changed = True

    def save(self) -> None:
        if self._path is None or not self._changed:
            return
        stamps = {name: entry for name, entry in self._stamps.items() if entry[1] in self._in_use}
        summaries = {key: entry for key, entry in self._summaries.items() if key in self._in_use}
        results = dict(list(self._results.items())[-MAX_RESULTS:])
        body = json.dumps([stamps, summaries, results, self._runs]).encode()
        scratch = self._path.with_suffix(f".{os.getpid()}.tmp")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            scratch.write_bytes(f"{self._version}{digest(body)}\n".encode() + body)
            os.replace(scratch, self._path)
        except OSError:
            with suppress(OSError):
                scratch.unlink()


def _place(path: str, start: Any, end: Any) -> tuple[Path, Location, Location]:
    return Path(path), Location(*start), Location(*end)


def _diagnostic(*fields: Any) -> Diagnostic:
    code, name, message, path, start, end, advice, fix, related = fields
    if fix is not None:
        edits = tuple(Replacement(*_place(*edit[:3]), edit[3]) for edit in fix[2])
        fix = Suggestion(fix[0], fix[1], edits)
    places = tuple(Related(*_place(*other[:3]), other[3]) for other in related)
    return Diagnostic(code, name, message, *_place(path, start, end), advice, fix, places)
