"""Moves a run into its own user, mount and process namespaces. It needs Linux 5.12.

The process that calls `enter` becomes three:

    the caller           stays outside the process namespace, and passes the exit status on
      process 1          collects orphans; when it ends, the kernel ends all that the run started
        the script       returns from `enter`
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
from pathlib import Path
from typing import NoReturn

from .. import linux
from ..processes import exit_status
from ..schema import Job
from .layers import Layers


def enter(job: Job) -> None:
    _unshare()
    _fork_and_wait()
    layers = Layers(job["layers"], _own_folders(job), _named_paths(job))
    root = layers.mount()
    # These handles lead to the real, writable folders after the root has changed.
    through = {path: os.open(path, os.O_PATH) for path in (job["folder"], *job["writable"])}
    os.chroot(root)
    os.chdir("/")
    _apply_changes(job)
    for path, handle in through.items():
        linux.bind(f"/proc/self/fd/{handle}", path)
        os.close(handle)
    if os.getuid():  # A new user namespace grants every capability, even to an ordinary user.
        linux.drop_capabilities()
    _fork_and_wait()


def _unshare() -> None:
    """Every user keeps the same id. Only a process that stays outside may map more than its own."""
    caller = os.getpid()
    waiting, entered = os.pipe()
    helper = os.fork()
    if helper == 0:
        try:
            os.close(entered)
            os.read(waiting, 1)
            _map_ids(Path(f"/proc/{caller}"))
            os._exit(0)
        finally:
            os._exit(1)
    try:
        linux.call("unshare", linux.CLONE_NEWUSER | linux.CLONE_NEWNS | linux.CLONE_NEWPID)
    finally:
        os.close(waiting)
        os.close(entered)
        _, failed = os.waitpid(helper, 0)
    if failed:
        raise PermissionError("the user's id cannot be mapped")
    linux.call("mount", None, "/", None, linux.MS_REC | linux.MS_PRIVATE, None)


def _map_ids(process: Path) -> None:
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        ranges = (line.split() for line in Path("/proc/self", name).read_text().splitlines())
        try:  # Root maps everyone, or it could no longer read other users' files.
            (process / name).write_text("".join(f"{at} {at} {n}\n" for at, _, n in ranges))
        except PermissionError:
            (process / "setgroups").write_text("deny")
            (process / name).write_text(f"{own} {own} 1\n")


def _fork_and_wait() -> None:
    """Only the child returns. The parent ends when the child does, and with its status."""
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    child = os.fork()
    if child:
        _exit_with(child)


def _exit_with(child: int) -> NoReturn:
    while True:
        ended, status = os.wait()
        if ended == child:
            os._exit(exit_status(status))


def _own_folders(job: Job) -> list[str]:
    """The folders in which a script is most likely to write."""
    temporary = os.path.dirname(os.path.dirname(job["folder"]))
    folders = job["root"], job["cwd"], os.path.expanduser("~"), temporary, "/dev/shm"
    return [os.path.realpath(folder) for folder in folders if os.path.isdir(folder)]


def _named_paths(job: Job) -> list[str]:
    """What the script's arguments and the environment may tell it to write to."""
    words = [argument.rpartition("=")[2] for argument in job["args"]]
    words += [value for value in os.environ.values() if value.startswith("/")]
    return [os.path.realpath(os.path.join(job["cwd"], word)) for word in words]


def _apply_changes(job: Job) -> None:
    if os.statvfs(job["root"]).f_flag & os.ST_RDONLY:
        raise OSError(f"{job['root']} cannot be layered")
    for path, content in job["changes"].items():
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)  # It may be a link.
        if content is not None:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            shutil.copyfile(content, path)
