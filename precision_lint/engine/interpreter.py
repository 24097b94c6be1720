"""Tunes CPython for work that recurses deeply and makes millions of objects that stay alive."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_Result = TypeVar("_Result")

RECURSION_LIMIT = 6000
_STACK_SLOTS = 2**17


@contextmanager
def without_collections() -> Iterator[None]:
    """Syntax trees hold no garbage, and looking through them for it doubles the time to parse."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def with_a_deep_stack(work: Callable[[], _Result]) -> _Result:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    try:
        return _in_a_large_frame(work)
    finally:
        sys.setrecursionlimit(limit)


def _in_a_large_frame(work: Callable[[], _Result]) -> _Result:
    """Since 3.11, frames lie in chunks of 16 kB, and each call across the end of one maps and
    unmaps the next. A frame that asks for just over a megabyte gets a chunk of two, and the calls
    below it fit in what is left.
    """
    return work()


_in_a_large_frame.__code__ = _in_a_large_frame.__code__.replace(co_stacksize=_STACK_SLOTS)
