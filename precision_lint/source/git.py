"""Asks Git about a checkout, without letting the checkout's configuration run a program."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_TIMEOUT_SECONDS = 60
_INERT = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
# A partial clone fetches a missing object on demand, through a command that it can configure.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


def listed(top: Path, folder: Path, skipped: Iterable[str]) -> list[str] | None:
    """What is tracked or not ignored in `folder`, relative to `top`. None if Git cannot say.

    A nested repository is one entry, and so is a folder that cannot be read. Git does not search
    the folders named in `skipped`.
    """
    inner = folder.relative_to(top)
    options = ["-z", "--cached", "--others", "--exclude-standard"]
    options += [f"--exclude={name}/" for name in skipped if name not in inner.parts]
    done = _git(top, "--literal-pathspecs", "ls-files", *options, "--", inner.as_posix())
    if done is None or done.returncode:
        return None
    closed = re.findall(r"could not open directory '(.*)/'", os.fsdecode(done.stderr))
    return os.fsdecode(done.stdout).split("\0")[:-1] + closed


def is_ignored(top: Path, folder: Path) -> bool:
    """Whether a pattern ignores `folder`, or one above it, whatever is tracked there."""
    if folder == top:
        return False
    done = _git(top, "check-ignore", "-q", "--no-index", f"./{folder.relative_to(top).as_posix()}")
    return done is not None and done.returncode == 0


def _git(top: Path, *arguments: str) -> CompletedProcess[bytes] | None:
    import subprocess

    # In a hook, GIT_DIR and its like describe the hook's repository, which need not be this one.
    kept = {k: v for k, v in os.environ.items() if not re.match("GIT_(?!CONFIG_)", k)}
    try:
        return subprocess.run(
            ["git", "-C", top, "--work-tree", top, *_INERT, *arguments],
            env=kept | _OFFLINE | {"GIT_CEILING_DIRECTORIES": str(top.parent), "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
