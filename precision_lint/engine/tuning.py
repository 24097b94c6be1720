"""Tunes CPython for work that recurses deeply and makes millions of objects that stay alive."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

RECURSION_LIMIT = 6000
ROUNDS_PER_SWEEP, ROUNDS_PER_COLLECTION = 10, 500


@contextmanager
def tuned() -> Iterator[None]:
    """Syntax trees hold no garbage, and looking through them for it doubles the time to parse."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


def in_one_chunk(work: Callable[[], None]) -> None:
    """Do work that recurses deeply.

    CPython keeps frames in chunks of 16 kB, and maps and unmaps one each time that the depth
    crosses a boundary, which can take a tenth of a run. A frame that asks for much room gets a
    larger chunk, whose other half then holds all the frames below it.
    """
    work()


in_one_chunk.__code__ = in_one_chunk.__code__.replace(co_stacksize=1 << 17)


class Sweeper:
    """Keeps a process that lasts from growing, without looking through all that it holds."""

    def __init__(self) -> None:
        self._rounds = 0

    def sweep(self) -> None:
        """Most times, only what was made since the last whole collection is looked at."""
        rounds, self._rounds = self._rounds, self._rounds + 1
        if rounds % ROUNDS_PER_COLLECTION == 0:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
        elif rounds % ROUNDS_PER_SWEEP == 0:
            gc.collect()
