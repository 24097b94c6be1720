"""Worker processes, each with a project of its own. They start when they are first given work."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from precision_lint.analysis.project import Project
from precision_lint.engine import interpreter

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

_Result = TypeVar("_Result")

_worker_project: list[Project] = []


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def start_method() -> str:
    return "fork" if sys.platform == "linux" else "spawn"


class Pool:
    """A forked worker inherits `project`. Any other gets one from `rebuild`."""

    def __init__(self, size: int, project: Project, rebuild: Callable[[], Project]) -> None:
        self._size = size
        self._project = project
        self._rebuild = rebuild
        self._executor: ProcessPoolExecutor | None = None

    @property
    def started(self) -> bool:
        return self._executor is not None

    def submit(self, work: Callable[[Project], _Result]) -> Future[_Result]:
        if self._executor is None:
            import multiprocessing
            from concurrent.futures import ProcessPoolExecutor

            context = multiprocessing.get_context(start_method())
            _worker_project[:] = [self._project]
            self._executor = ProcessPoolExecutor(self._size, context, _start, (self._rebuild,))
        return self._executor.submit(_work, work)

    def close(self) -> None:
        _worker_project.clear()
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)


def shared(futures: Sequence[Future[_Result]]) -> Iterator[tuple[int, _Result | None]]:
    """Take part in the work: each index comes with its result, or with None for the caller to do.

    The workers begin at the front, and the caller at the back.
    """
    front, back = 0, len(futures) - 1
    while front <= back:
        if futures[front].done() or not futures[back].cancel():
            yield front, futures[front].result()
            front += 1
        else:
            yield back, None
            back -= 1


def _start(rebuild: Callable[[], Project]) -> None:
    import multiprocessing
    import signal
    import threading

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    if not _worker_project:
        _worker_project.append(rebuild())


def _work(work: Callable[[Project], _Result]) -> _Result:
    return interpreter.tuned(partial(work, _worker_project[0]))
