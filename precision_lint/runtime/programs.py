"""A program to run: a script in its project, with some files changed."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from precision_lint.config import discovery
from precision_lint.runtime.results import VerifyError
from precision_lint.source.document import Document


class Program(NamedTuple):
    """All paths are real and absolute. A change is a file's other content, or None for no file."""

    root: Path
    script: Path
    cwd: Path
    args: tuple[str, ...] = ()
    changes: tuple[tuple[Path, bytes | None], ...] = ()

    def read(self, path: Path) -> bytes:
        """A file as the program has it. One that it lacks, or cannot read, is empty."""
        changes = dict(self.changes)
        try:
            return (changes[path] or b"") if path in changes else path.read_bytes()
        except OSError:
            return b""

    @property
    def contents(self) -> dict[Path, bytes]:
        """What stands in for the disk."""
        return {path: data for path, data in self.changes if data is not None}

    def edited(self, documents: Mapping[Path, Document]) -> Program:
        changes = dict(self.changes) | {path: each.data for path, each in documents.items()}
        return self._replace(changes=tuple(changes.items()))

    def files(self, *also: str) -> Iterator[Path]:
        """The project's Python files, and those with one of these names."""
        for path in self.every_file():
            wanted = path.suffix == ".py" or path.name in also
            if wanted and path.is_file() and os.access(path, os.R_OK):
                yield path

    def every_file(self) -> Iterator[Path]:
        """Those of the project, without hidden folders and environments."""
        for folder, folders, names in os.walk(self.root):
            kept = (f for f in folders if not (f[0] == "." or is_environment(Path(folder, f))))
            folders[:] = sorted(kept)
            yield from (Path(folder, name) for name in sorted(names))


def is_environment(folder: Path) -> bool:
    if folder.name in ("__pycache__", "node_modules", "site-packages"):
        return True
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def in_project(script: Path, args: tuple[str, ...] = ()) -> Program:
    """The script as `python SCRIPT ARGS` would run it from here."""
    script, cwd = script.resolve(), Path.cwd().resolve()
    return Program(discovery.marked_root(script.parent) or script.parent, script, cwd, args)


def in_folder(script: Path, args: tuple[str, ...] = ()) -> Program:
    """The script as a case of its own, run from its folder."""
    script = script.resolve()
    return Program(script.parent, script, script.parent, args)


def earlier(migrated: Program, before: str) -> Program:
    """The original of a program: a script, a copy of its folder or project, or a git revision."""
    path = Path(before)
    if path.is_file():
        return in_project(path, migrated.args)._replace(cwd=migrated.cwd)
    if not path.is_dir():
        return _at_revision(migrated, before)
    path = path.resolve()
    for folder in reversed(migrated.script.parents):
        script = path / migrated.script.relative_to(folder)
        if script.is_file() and script != migrated.script:
            cwd = migrated.cwd
            if cwd.is_relative_to(folder) and (path / cwd.relative_to(folder)).is_dir():
                cwd = path / cwd.relative_to(folder)
            return Program(path, script, cwd, migrated.args)
    raise VerifyError(f"{before}: this folder has no other {migrated.script.name}")


def _at_revision(migrated: Program, revision: str) -> Program:
    """Files that git does not track, such as data, stay as they are."""

    def git(folder: Path, *arguments: str) -> bytes:
        try:
            done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise VerifyError(
                f"{revision}: no such file or folder, and not a git revision of {folder}"
            ) from error
        return done.stdout

    top = Path(os.fsdecode(git(migrated.script.parent, "rev-parse", "--show-toplevel").strip()))
    top = top.resolve()
    commit = git(top, "rev-parse", "--verify", "--end-of-options", revision + "^{commit}").strip()
    fields = git(top, "diff", "--raw", "--no-renames", "-z", commit.decode()).split(b"\0")
    changes: list[tuple[Path, bytes | None]] = []
    for status, name in zip(fields[::2], map(os.fsdecode, fields[1::2]), strict=False):
        if status.startswith(b":000000"):
            changes.append((top / name, None))
        elif status.startswith(b":100"):  # a plain file, not a link or a submodule
            changes.append((top / name, git(top, "show", f"{commit.decode()}:{name}")))
    script = migrated.script.relative_to(top).as_posix()
    if not git(top, "ls-tree", commit.decode(), "--", script):
        raise VerifyError(f"{script} does not exist at {revision}")
    return migrated._replace(changes=tuple(changes))
