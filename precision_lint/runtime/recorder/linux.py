"""The system calls that the standard library lacks. Each raises `OSError` if it fails."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID = 0x20000, 0x10000000, 0x20000000
MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_BIND, MS_REC, MS_PRIVATE = 2, 4, 8, 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38

# Calls from Linux 5.1 on have the same number on every architecture.
_NUMBERS = {
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}
_AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = -100, 0x8000, 1
_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | str | bytes | None) -> int:
    """A `str` is passed as a path, and `bytes` as a pointer to a structure."""
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "this is not Linux")
    number = [_NUMBERS[name]] if name in _NUMBERS else []
    converted = [
        ctypes.c_long(x) if isinstance(x, int) else os.fsencode(x) if x else None
        for x in (*number, *arguments)
    ]
    result: int = _libc["syscall" if number else name](*converted)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def mount(kind: str, target: str, flags: int = 0, options: str = "") -> None:
    call("mount", kind, target, kind, flags, options)


def bind(source: str, target: str) -> None:
    """Show `source`, with everything that is mounted beneath it, at `target`."""
    call("mount", source, target, None, MS_BIND | MS_REC, None)


def make_read_only(path: str) -> None:
    """This covers every mount at or beneath `path`. Devices and sockets can still be written."""
    attributes = struct.pack("QQQQ", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    call("mount_setattr", _AT_FDCWD, path, _AT_RECURSIVE, attributes, len(attributes))


def drop_capabilities() -> None:
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
