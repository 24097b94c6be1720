"""Builds the mirror in which a program runs: code and small files copied, large ones linked."""

from __future__ import annotations

import collections
import contextlib
import os
import shutil
from pathlib import Path

from precision_lint.runtime.programs import Program, is_environment
from precision_lint.runtime.recorder.mirror import open_folder, unshare

SMALL_FILE = 1 << 20
COPIED_BYTES = 64 << 20
OPENED_ENTRIES = 20_000  # folders beyond this many entries stay links until they are written to


def build(program: Program, mirror: Path) -> None:
    """Make `mirror` stand for "/", so that `../data` resolves as well as `data`."""
    mirror.symlink_to("/")
    open_folder(str(mirror))

    def image(path: Path) -> Path:
        unshare(str(mirror), f"{mirror}{path}")
        return Path(f"{mirror}{path}")

    image(program.cwd)
    image(program.script)
    _copy_small_files(image(program.root), mirror)
    for path, content in program.changes:
        unshare(str(mirror), f"{mirror}{path}", parents_only=True)
        changed = Path(f"{mirror}{path}")
        changed.unlink(missing_ok=True)
        if content is not None:
            changed.parent.mkdir(parents=True, exist_ok=True)
            changed.write_bytes(content)


def _copy_small_files(root: Path, mirror: Path) -> None:
    folders, entries, copied = collections.deque([root]), 0, 0
    seen = {mirror.parent}
    while folders and entries < OPENED_ENTRIES:
        folder = folders.popleft()
        real = folder.resolve()
        if real in seen:  # a cycle of links, or the scratch folder itself
            continue
        seen.add(real)
        open_folder(str(folder))
        for path in folder.iterdir():
            entries += 1
            with contextlib.suppress(OSError):  # what cannot be read stays a link
                if path.is_dir():
                    if not (path.name.startswith(".") or is_environment(path)):
                        folders.append(path)
                elif path.is_symlink() and path.is_file():
                    size = path.stat().st_size
                    if path.suffix == ".py" or (size <= SMALL_FILE and copied < COPIED_BYTES):
                        copied += size
                        os.replace(shutil.copy(path, mirror.with_name("copying")), path)
