"""Shares work between this process and workers, each of which has a copy of some state."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from precision_lint.engine.tuning import tuned

_State = TypeVar("_State")
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

MOST_WORKERS = 61
"""Windows allows a pool no more."""
_worker_state: list[Any] = []


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def start_method() -> str:
    return "fork" if sys.platform == "linux" else "spawn"


class Pool(Generic[_State]):
    """The workers start when there is enough to do. A forked one inherits `state` as it is then,
    and any other is sent it.
    """

    def __init__(self, jobs: int | None, state: _State) -> None:
        self._asked, self._state = jobs, state
        self._executor: Any = None

    def map(
        self, work: Callable[[_State, _Job], _Result], jobs: Sequence[_Job], least: int
    ) -> Iterator[tuple[_Job, _Result]]:
        """The workers begin at the front, and this process at the back. With fewer jobs than
        `least`, starting them would cost more than it saves.
        """
        workers = min((self._asked or cores()) - 1, MOST_WORKERS)
        if not workers or len(jobs) < (2 if self._asked or self._executor else least):
            yield from ((job, work(self._state, job)) for job in jobs)
            return
        if self._executor is None:
            import multiprocessing
            from concurrent.futures import ProcessPoolExecutor

            context = multiprocessing.get_context(start_method())
            self._executor = ProcessPoolExecutor(workers, context, _start, (self._state,))
        futures = [self._executor.submit(partial(_work, work, job)) for job in jobs]
        front, back = 0, len(jobs) - 1
        while front <= back:
            if futures[front].done() or not futures[back].cancel():
                yield jobs[front], futures[front].result()
                front += 1
            else:
                yield jobs[back], work(self._state, jobs[back])
                back -= 1

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None


def follow_parent() -> None:
    """Make this worker end with the process that started it."""
    import multiprocessing
    import threading

    def leave() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave, daemon=True).start()


def _start(state: object) -> None:
    import gc
    import signal

    follow_parent()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    _worker_state[:] = [state]


def _work(work: Callable[[Any, _Job], _Result], job: _Job) -> _Result:
    with tuned():
        return work(_worker_state[0], job)
