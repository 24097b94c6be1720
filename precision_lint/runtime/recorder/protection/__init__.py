"""Keeps a script from changing the user's files. It guards against accidents, not against attacks.

| Protection   | Where the script runs                    | A write to a real file             |
|--------------|------------------------------------------|------------------------------------|
| `namespaces` | At its real path, over throw-away layers | Succeeds, and lands in a layer     |
| `landlock`   | In the scratch image                     | The kernel refuses it              |
| `none`       | In the scratch image                     | Changes the file                   |
"""

from __future__ import annotations

import os
import tempfile

from ..schema import Job


def enter(job: Job) -> None:
    """Put this process, which has just been forked, under the job's protection.

    Raises `OSError` if the system does not allow that. The process is then of no further use.
    """
    if job["protection"] == "namespaces":
        from . import namespaces

        namespaces.enter(job)
        return
    if job["protection"] == "landlock":
        from . import landlock

        landlock.restrict(writable_in_image(job))
    os.environ["HOME"] = job["image"] + os.path.realpath(os.path.expanduser("~"))
    os.environ["TMPDIR"] = tempfile.tempdir = job["temporary"]


def writable_in_image(job: Job) -> list[str]:
    """Shared memory is made of files, and CUDA names its threads through /proc."""
    return [job["folder"], *job["writable"], "/dev", "/proc"]
