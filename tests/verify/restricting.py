"""Runs a command on a system that denies namespaces, or Landlock as well.

    python restricting.py CALL[,CALL] COMMAND...

The kernel does the denying, through a seccomp filter as in a default container.
"""

import ctypes
import errno
import os
import platform
import struct
import sys

NUMBERS = {"unshare": {"x86_64": 272, "aarch64": 97}[platform.machine()], "landlock": 444}
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL, ALLOW = 0x50000, 0x7FFF0000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, MODE_FILTER = 22, 38, 2


def deny(calls):
    program = [(LOAD, 0, 0, 0)]
    for name in calls:
        program += [(JUMP_IF_EQUAL, 0, 1, NUMBERS[name]), (RETURN, 0, 0, FAIL | errno.EPERM)]
    program.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in program))
    libc = ctypes.CDLL(None)
    assert libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    assert libc.prctl(PR_SET_SECCOMP, MODE_FILTER, header, 0, 0) == 0


if __name__ == "__main__":
    deny(filter(None, sys.argv[1].split(",")))
    os.execvp(sys.argv[2], sys.argv[2:])
