"""Has the kernel refuse every write outside some folders. It needs Linux 5.13, and no privilege."""

from __future__ import annotations

import os
import struct
from typing import Iterable

from .. import linux

_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_CHANGE_ENTRIES = sum(1 << bit for bit in range(4, 13))  # remove, or make, each kind of entry
_MOVE_BETWEEN_FOLDERS = 1 << 13
_GET_VERSION = _PATH_BENEATH = 1


def restrict(writable: Iterable[str]) -> None:
    """From now on this process, and all that it starts, can write only at or beneath `writable`."""
    version = linux.call("landlock_create_ruleset", None, 0, _GET_VERSION)
    rights = _WRITE_FILE | _CHANGE_ENTRIES
    rights |= _MOVE_BETWEEN_FOLDERS if version >= 2 else 0
    rights |= _TRUNCATE if version >= 3 else 0
    ruleset = linux.call("landlock_create_ruleset", struct.pack("Q", rights), 8, 0)
    for path in filter(os.path.exists, writable):
        granted = rights if os.path.isdir(path) else rights & (_WRITE_FILE | _TRUNCATE)
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", granted, handle)
        linux.call("landlock_add_rule", ruleset, _PATH_BENEATH, rule, 0)
        os.close(handle)
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    linux.call("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)
