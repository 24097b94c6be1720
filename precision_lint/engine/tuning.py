"""Tunes CPython for work that recurses deeply and makes millions of objects that stay alive."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

RECURSION_LIMIT = 6000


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
