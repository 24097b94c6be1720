"""Tunes CPython for work that recurses deeply and makes millions of objects that stay alive."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")

RECURSION_LIMIT = 6000
_OBJECTS_PER_COLLECTION = 1_500_000
_STACK_SLOTS = 2**17


def tuned(work: Callable[[], _Result]) -> _Result:
    """Syntax trees hold no garbage, and looking through them for it doubles the time to parse."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    gc.disable()
    try:
        return _in_a_large_frame(work)
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


def collect_if_due() -> None:
    """To be called when the last piece of work has become garbage, which forms cycles."""
    if gc.get_count()[0] > _OBJECTS_PER_COLLECTION:
        gc.collect()


def _in_a_large_frame(work: Callable[[], _Result]) -> _Result:
    """Since 3.11, frames lie in chunks of 16 kB, and each call across the end of one maps and
    unmaps the next. A frame that asks for just over a megabyte gets a chunk of two, and the calls
    below it fit in what is left.
    """
    return work()


_in_a_large_frame.__code__ = _in_a_large_frame.__code__.replace(co_stacksize=_STACK_SLOTS)
