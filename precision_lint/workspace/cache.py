"""Keeps results between runs, in one file per project in the user's cache folder.

Each entry is named by all that it depends on. Whatever is wrong with the file is only a miss.
"""

import marshal
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from importlib import import_module
from pathlib import Path
from typing import Any
from zlib import crc32

from precision_lint import __version__
from precision_lint.config.settings import Settings

MAX_IDLE_SAVES = 30
"""An entry goes when the file has been saved this often without it being used."""
SECONDS_BETWEEN_CHECKPOINTS = 10
SHARE_OF_CHECKPOINTS = 0.005
"""Of a run's time. A large cache takes longer to write, and so is written less often."""
SECONDS_BETWEEN_WRITES = 60
"""For a process that lasts, as the server does."""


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
    """Its values are bytes, strings and numbers, or tuples and dictionaries of those."""

    def __init__(self, settings: Settings) -> None:
        self._path = folder() / f"{digest([settings.root])}.cache" if settings.cache else None
        self._version = _tool_version() if settings.cache else ""
        self._entries: dict[str, tuple[int, Any]] = {}
        self._saves = 0
        self._changed, self._next_write = False, 0.0
        self._next_checkpoint = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        if self._path is not None:
            with suppress(OSError, ValueError):
                checksum, _, body = self._path.read_bytes().partition(b"\n")
                if checksum.decode() == f"{self._version}{crc32(body)}":
                    self._saves, self._entries = marshal.loads(body)

    def get(self, key: str) -> Any:
        found = self._entries.get(key)
        if found is not None:
            self._entries[key] = self._saves, found[1]
        return found and found[1]

    def put(self, key: str, value: object) -> None:
        self._entries[key] = self._saves, value
        self._changed = True

    def checkpoint(self) -> None:
        """Write what there is now and then, so that a run which is stopped loses little."""
        if self._changed and (start := time.monotonic()) > self._next_checkpoint:
            self._write()
            pause = (time.monotonic() - start) / SHARE_OF_CHECKPOINTS
            self._next_checkpoint = start + max(SECONDS_BETWEEN_CHECKPOINTS, pause)

    def save(self) -> None:
        if not self._changed:
            return
        self._saves, self._changed = self._saves + 1, False
        oldest = self._saves - MAX_IDLE_SAVES
        self._entries = {key: entry for key, entry in self._entries.items() if entry[0] >= oldest}
        if time.monotonic() >= self._next_write:
            self._next_write = time.monotonic() + SECONDS_BETWEEN_WRITES
            self._write()

    def _write(self) -> None:
        if self._path is None:
            return
        body = marshal.dumps((self._saves, self._entries))
        scratch = self._path.with_suffix(f".{os.getpid()}.tmp")
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            scratch.write_bytes(f"{self._version}{crc32(body)}\n".encode() + body)
            os.replace(scratch, self._path)
        except OSError:
            with suppress(OSError):
                scratch.unlink()
