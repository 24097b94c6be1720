"""Writes fixed files so that a full disk, a signal or another writer loses nothing.

New contents are staged beside each file and then renamed over it. Renames of several files cannot
be one step, so a journal names them first, and the next `--fix` completes what a kill cut short.
"""

import hashlib
import json
import os
import re
import signal
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from precision_lint.source.document import Change
from precision_lint.source.journal import NAME as JOURNAL

JOURNAL_VERSION = 2
_SCALING = re.compile(rb"LossScaleOptimizer|loss_scale_factor|auto_scale_loss")


class WriteError(Exception):
    """Files were not written. The message names one, and the cause."""


@contextmanager
def locked(root: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Keep other fixing runs out of a project. Locking the folder leaves no file behind."""
    descriptor = None
    try:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Without locks, the check for edits still guards each file.
                descriptor = os.open(root, os.O_RDONLY)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    on_wait()
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


def replace(path: Path, data: bytes) -> None:
    """Give one file new contents in one step. Raises `OSError`."""
    try:
        _stage(path, data)
        os.replace(_staged(path), path)
    finally:
        _discard(_staged(path))


def write(changes: Sequence[Change], root: Path) -> None:
    """Write all of these files, or raise `WriteError` and change none."""
    changes = sorted(changes, key=_write_order)
    journal = root / JOURNAL
    path = journal
    with _uninterrupted():
        done: list[Change] = []
        try:
            for before, after in changes:
                path = before.path
                if os.path.exists(path) and not os.access(path, os.W_OK):
                    raise WriteError(f"{path}: not fixed, because the file is read-only")
                _stage(path, after.data)
            if len(changes) > 1:
                path = journal
                replace(journal, _journal(changes, root))
            for before, _ in changes:
                path = before.path
                if path.read_bytes() != before.data:
                    raise WriteError(f"{path}: not fixed, because it was edited during the run")
            for change in changes:
                path = change.before.path
                os.replace(_staged(path), path)
                done.append(change)
        except OSError as error:
            _undo(done)
            _clean_up(changes, journal)
            raise WriteError(f"{path}: not fixed: {error.strerror}") from None
        except WriteError:
            _clean_up(changes, journal)
            raise
        _clean_up(changes, journal)


def recover(root: Path) -> list[Path]:
    """Complete the renames of a run that was killed, and return the files that this changed."""
    journal = root / JOURNAL
    if not journal.exists():
        return []
    try:
        entries = [(root / name, old, new) for name, old, new in _entries(journal.read_bytes())]
        if not all(path.resolve().is_relative_to(root) for path, _, _ in entries):
            raise ValueError("it names a file outside the project")
        pending = [entry for entry in entries if _digest(entry[0].read_bytes()) != entry[2]]
        if len(pending) == len(entries):  # Nothing was renamed, so nothing is half done.
            pending = []
        for path, old, new in pending:
            if (_digest(path.read_bytes()), _digest(_staged(path).read_bytes())) != (old, new):
                raise ValueError(f"{path} has changed since")
        with _uninterrupted():
            for path, _, _ in pending:
                os.replace(_staged(path), path)
            journal.unlink()
    except (OSError, ValueError, TypeError) as error:
        raise WriteError(
            f"{journal}: cannot complete an interrupted fix: {error}; check that the files it "
            "lists are fixed alike, then delete it"
        ) from None
    for path, _, _ in entries:
        _discard(_staged(path))
    return [path for path, _, _ in pending]


def _write_order(change: Change) -> tuple[bool, bool]:
    """An optimizer receives its loss scale before a policy gives it up, in case of a kill."""
    before, after = change.before.data, change.after.data
    return len(_SCALING.findall(after)) <= len(_SCALING.findall(before)), b"Policy" in before


def _journal(changes: Sequence[Change], root: Path) -> bytes:
    entries = [
        (os.path.relpath(before.path, root), _digest(before.data), _digest(after.data))
        for before, after in changes
    ]
    return json.dumps({"version": JOURNAL_VERSION, "files": entries}, indent=2).encode()


def _entries(data: bytes) -> Any:
    stored = json.loads(data)
    if not isinstance(stored, dict):  # Version 1 is the bare list.
        return stored
    if stored.get("version") != JOURNAL_VERSION:
        raise ValueError(
            f"its format, version {stored.get('version')}, needs a newer precision-lint"
        )
    return stored.get("files")


def _undo(done: Sequence[Change]) -> None:
    for before, _ in reversed(done):
        try:
            _stage(before.path, before.data)
            os.replace(_staged(before.path), before.path)
        except OSError as error:
            raise WriteError(
                f"{before.path}: a fix of several files stopped half way: {error.strerror}; "
                "run --fix again to complete it"
            ) from None


def _clean_up(changes: Sequence[Change], journal: Path) -> None:
    if len(changes) > 1:
        _discard(journal)
    for change in changes:
        _discard(_staged(change.before.path))


def _stage(path: Path, data: bytes) -> None:
    staged = _staged(path)
    _discard(staged)
    original = path.stat() if path.exists() else None
    mode = stat.S_IMODE(original.st_mode) if original else 0o666
    with open(staged, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if original:
        if sys.platform != "win32":
            with suppress(OSError):
                os.chown(staged, -1, original.st_gid)
                os.chown(staged, original.st_uid, -1)
        os.chmod(staged, mode)


def _staged(path: Path) -> Path:
    """The same name on every run, so that the next one clears away what a kill left."""
    return path.with_name(f".precision-lint-{_digest(os.fsencode(path.name))[:12]}.tmp")


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and polite kills until the block ends."""
    received: list[int] = []
    handlers = {}
    with suppress(ValueError):  # Only the main thread sets handlers, and only it is interrupted.
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"):
            if number := getattr(signal, name, None):
                handlers[number] = signal.signal(number, lambda got, _: received.append(got))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in received:
            signal.raise_signal(number)
