"""Builds the scratch image, for a run without namespaces. Small files are copied, others linked."""

from __future__ import annotations

import collections
import contextlib
import os
import shutil
from pathlib import Path

from precision_lint.runtime.programs import Program, is_environment
from precision_lint.runtime.recorder.protection.image import (
    COPIED_BYTES,
    SMALL_FILE,
    open_folder,
    unshare,
)

OPENED_ENTRIES = 20_000  # folders beyond this many entries stay links until they are written to


def build(program: Program, image: Path) -> None:
    """Make `image` stand for "/", so that `../data` resolves as well as `data`."""
    image.symlink_to("/")
    open_folder(str(image))

    def private(path: Path) -> Path:
        unshare(str(image), f"{image}{path}")
        return Path(f"{image}{path}")

    private(program.cwd)
    private(program.script)
    _copy_small_files(private(program.root), image)
    for path, content in program.changes:
        unshare(str(image), f"{image}{path}", parents_only=True)
        changed = Path(f"{image}{path}")
        changed.unlink(missing_ok=True)
        if content is not None:
            changed.parent.mkdir(parents=True, exist_ok=True)
            changed.write_bytes(content)


def _copy_small_files(root: Path, image: Path) -> None:
    folders, entries, copied = collections.deque([root]), 0, 0
    seen = {image.parents[1]}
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
                        os.replace(shutil.copy(path, image.with_name("copying")), path)
