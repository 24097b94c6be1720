"""Mounts a view of the whole file system in which no write reaches a real file.

The view begins as a read-only copy of every mount, so whatever fails later stays protected.
Folders then get a copy-on-write layer, one by one. The kernel refuses to layer a folder that has
a mount beneath it, as `/` always has. Such a folder is rebuilt from its entries instead:

    /            rebuilt: /proc and others are mounted beneath it
    /usr         left read-only
    /tmp         layered
    /home        rebuilt, if /home/me/data is a mount
    /home/me     rebuilt: small files are copied, and large ones stay read-only
    /home/me/*   layered, each folder by itself
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
import tempfile
from pathlib import Path
from typing import Sequence

from .. import linux
from .image import COPIED_BYTES, SMALL_FILE, is_within

SYSTEM = ("/boot", "/dev", "/etc", "/proc", "/run", "/snap", "/sys", "/usr", "/var/lib")
"""These stay read-only. A layer would break the devices and sockets in some of them."""


class Layers:
    """`own` folders are layered even inside a system folder. The way to a `named` path is kept
    writable even through other users' folders.
    """

    def __init__(self, store: str, own: Sequence[str], named: Sequence[str]) -> None:
        self._own, self._named = own, [*own, *named]
        self._mounts = _mount_points()
        self._disk = store
        self._memory, self._real, self._view = (tempfile.mkdtemp(dir=store) for _ in range(3))
        self._copied = 0

    def mount(self) -> str:
        """Return the folder that stands for `/`."""
        linux.bind("/", self._real)
        linux.make_read_only(self._real)
        linux.bind(self._real, self._view)
        linux.mount("tmpfs", self._memory)
        if not self._can_hold_layers(self._disk):
            self._disk = self._memory
        self._cover("/")
        for folder in sorted(set(self._own)):
            if any(is_within(folder, system) for system in SYSTEM) and self._is_read_only(folder):
                self._cover(folder)
        flags = linux.MS_NOSUID | linux.MS_NODEV | linux.MS_NOEXEC
        linux.mount("proc", f"{self._view}/proc", flags)
        return self._view

    def _is_read_only(self, folder: str) -> bool:
        return bool(os.statvfs(self._view + folder).f_flag & os.ST_RDONLY)

    def _can_hold_layers(self, store: str) -> bool:
        """A layer cannot be kept on NFS, or on a container's own layered file system."""
        lower, target = tempfile.mkdtemp(dir=store), tempfile.mkdtemp(dir=store)
        try:
            os.setxattr(lower, "user.precision-lint", b"")
            _overlay(lower, tempfile.mkdtemp(dir=store), target)
        except OSError:
            return False
        return True

    def _cover(self, folder: str) -> None:
        if folder in SYSTEM:
            return
        with contextlib.suppress(OSError):
            if not any(point != folder and is_within(point, folder) for point in self._mounts):
                self._layer(folder)
                return
            entries = list(os.scandir(folder))
            if os.access(folder, os.W_OK):
                self._rebuild(folder, entries)
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    self._cover(entry.path)

    def _layer(self, folder: str) -> None:
        store = self._memory if is_within(folder, "/dev/shm") else self._disk
        upper = tempfile.mkdtemp(dir=store)
        # A write copies the folders above it into the layer, which the kernel does not do for a
        # folder of another user or group. So the likely ones are put there beforehand.
        leading = {str(p) for path in self._named for p in (Path(path), *Path(path).parents)}
        for path in sorted(p for p in {folder, *leading} if is_within(p, folder)):
            if os.path.isdir(path):
                copy = os.path.normpath(os.path.join(upper, os.path.relpath(path, folder)))
                os.makedirs(copy, exist_ok=True)
                _copy_mode(path, copy)
        _overlay(self._real + folder, upper, self._view + folder)

    def _rebuild(self, folder: str, entries: Sequence[os.DirEntry[str]]) -> None:
        rebuilt = tempfile.mkdtemp(dir=self._disk)
        _copy_mode(folder, rebuilt)
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):  # It has gone since the listing.
                self._place(entry, os.path.join(rebuilt, entry.name))
        linux.bind(rebuilt, self._view + folder)

    def _place(self, entry: os.DirEntry[str], path: str) -> None:
        if entry.is_symlink():
            os.symlink(os.readlink(entry.path), path)
        elif entry.is_file() and self._is_worth_copying(entry):
            self._copied += entry.stat().st_size
            shutil.copy2(entry.path, path)
        else:
            os.mkdir(path) if entry.is_dir() else Path(path).touch()
            linux.bind(self._real + entry.path, path)

    def _is_worth_copying(self, file: os.DirEntry[str]) -> bool:
        small = file.stat().st_size <= SMALL_FILE and self._copied < COPIED_BYTES
        return (small or file.name.endswith(".py")) and os.access(file.path, os.R_OK)


def _overlay(lower: str, upper: str, target: str) -> None:
    """Folders are named by handle, since a comma or a colon in a path would end the option."""
    work = tempfile.mkdtemp(dir=os.path.dirname(upper))
    handles = [os.open(path, os.O_PATH) for path in (lower, upper, work)]
    try:
        paths = "lowerdir={},upperdir={},workdir={}".format(
            *(f"/proc/self/fd/{h}" for h in handles)
        )
        linux.mount("overlay", target, options=f"{paths},userxattr,volatile")
    finally:
        for handle in handles:
            os.close(handle)


def _copy_mode(source: str, copy: str) -> None:
    os.chmod(copy, stat.S_IMODE(os.stat(source).st_mode) | stat.S_IRWXU)


def _mount_points() -> list[str]:
    """The kernel writes a space, and a few other characters, as a backslash and an octal number."""
    rows = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return [
        os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), row.split()[4]))
        for row in rows
    ]
