"""Lets a script write in the scratch image, where the kernel would refuse to follow a link.

Just before a write, the link is replaced by a private file. Namespaces need none of this.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import threading
from functools import partial
from typing import Any, Callable

from ..patching import wrap, wrap_any
from ..schema import Job
from . import writable_in_image
from .image import is_within, unshare

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Landlock does not cover these. It covers `truncate` from Linux 6.2.
CHANGES_ATTRIBUTES = ("os.chmod", "os.chown", "os.truncate", "os.utime")
CHANGES_FOLDER = {  # audit event -> positions of its paths
    "os.link": (1,),
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.rmdir": (0,),
    "os.symlink": (1,),
}


class CopyOnWrite(threading.local):
    busy = False

    def __init__(self, job: Job, refused: Callable[[str], None]) -> None:
        self._image, self._granted, self._refused = job["image"], job["writable"], refused
        self._writable = writable_in_image(job) if job["protection"] == "landlock" else ["/"]

    def prepare(self, path: Any, keep_content: bool = True, parents_only: bool = False) -> bool:
        """Make way for a write to `path`. If it is to be refused, report it and return false."""
        if self.busy or not isinstance(path, (str, bytes, os.PathLike)):
            return True
        self.busy = True
        try:
            path = os.path.abspath(os.fsdecode(path))
            if not any(is_within(_target(path, parents_only), each) for each in self._granted):
                unshare(self._image, path, keep_content, parents_only)
            target = _target(path, parents_only)
        finally:
            self.busy = False
        allowed = any(is_within(target, folder) for folder in self._writable)
        if not allowed:
            self._refused(target)
        return allowed

    def _open_tree(self, path: Any) -> None:
        """A recursive delete must not descend through a link."""
        self.prepare(path, keep_content=False)
        with contextlib.suppress(OSError, TypeError):
            if os.path.realpath(os.fsdecode(path)).startswith(self._image + os.sep):
                for folder, folders, _ in os.walk(path):
                    for link in filter(os.path.islink, (os.path.join(folder, f) for f in folders)):
                        os.unlink(link)

    def audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and args[2] & WRITING:
            self.prepare(args[0], keep_content=not args[2] & os.O_TRUNC)
        elif event == "sqlite3.connect":
            self.prepare(args[0])
        elif event in CHANGES_ATTRIBUTES and not self.prepare(args[0]):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), args[0])
        elif event == "shutil.rmtree":
            self._open_tree(args[0])
        elif event in CHANGES_FOLDER and not (event == "os.mkdir" and os.path.isdir(args[0])):
            for position in CHANGES_FOLDER[event]:
                self.prepare(args[position], parents_only=True)

    def native(self, where: int, name: str, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        self.prepare(args[where] if len(args) > where else kwargs.get(name))
        return original(*args, **kwargs)

    def entries(self, count: int, original: Any, /, *args: Any) -> Any:
        for path in args[:count]:
            self.prepare(path, parents_only=True)
        return original(*args)

    def delete_tree(self, original: Any, path: Any) -> Any:
        self._open_tree(path)
        return original(path)

    def hdf5(
        self, original: Any, file: Any, /, name: Any, mode: Any = None, *a: Any, **k: Any
    ) -> Any:
        if mode not in (None, "r"):
            self.prepare(name, keep_content=mode != "w")
        return original(file, name, mode or "r", *a, **k)


def _target(path: str, entry_only: bool) -> str:
    """What a write to `path` changes. To remove or rename a link leaves alone what it leads to."""
    if entry_only:
        return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return os.path.realpath(path)


def install(job: Job, tf: Any, refused: Callable[[str], None]) -> None:
    writes = CopyOnWrite(job, refused)
    sys.addaudithook(writes.audit)
    # Native code raises no audit event, so the usual writers of checkpoints are wrapped.
    if "h5py" in sys.modules:
        wrap(sys.modules["h5py"].File, "__init__", writes.hdf5)
    if "torch" in sys.modules:
        homes = sys.modules["torch"], sys.modules["torch.serialization"]
        wrap_any(homes, ["save"], partial(writes.native, 1, "f"))
    if tf is not None:
        file_io = sys.modules["tensorflow.python.lib.io.file_io"]._pywrap_file_io
        for name in ("CreateDir", "RecursivelyCreateDir", "WritableFile", "WriteStringToFile"):
            wrap(file_io, name, partial(writes.native, 0, ""))
        wrap(file_io, "CopyFile", partial(writes.native, 1, ""))
        wrap(file_io, "DeleteFile", partial(writes.entries, 1))
        wrap(file_io, "RenameFile", partial(writes.entries, 2))
        wrap(file_io, "DeleteRecursively", writes.delete_tree)
