"""Ends whatever a script has started, however it has detached itself."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from pathlib import Path

SIGNALLED = 128
"""As in a shell, a process that signal N has killed has the exit status 128 + N."""


def exit_status(status: int) -> int:
    return SIGNALLED + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent has ended then becomes this process's child."""
    if sys.platform == "linux":
        from . import linux

        with contextlib.suppress(OSError):
            linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)


def end_descendants(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            for child in _children():
                os.kill(child, signal.SIGKILL)
            os.wait()


def _children() -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended since the listing.
            _state, parent, *_ = (path / "stat").read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                found.append(int(path.name))
    return found
