"""Tells a person who waits what is running."""

import sys
import time

from precision_lint.report.base import printable

QUIET_SECONDS = 10.0


class Progress:
    """Each stage is announced. What happens within one is told now and then."""

    def __init__(self, shown: bool = True) -> None:
        self._shown = shown
        self._began = self._spoke = time.monotonic()
        self._latest = ""
        self._warned: set[str] = set()

    def stage(self, what: str) -> None:
        self._began, self._latest = time.monotonic(), ""
        self._say(what)

    def within(self, what: str = "") -> None:
        """Without `what`, this only says that time has passed."""
        self._latest = what or self._latest
        if time.monotonic() - self._spoke >= QUIET_SECONDS:
            elapsed = time.monotonic() - self._began
            self._say(f"  {elapsed:.0f} s: {self._latest or 'setting up'}")

    def warn(self, line: str) -> None:
        """Say this once, even if progress is not shown."""
        if line not in self._warned:
            self._warned.add(line)
            print(printable(f"warning: {line}"), file=sys.stderr, flush=True)

    def _say(self, line: str) -> None:
        self._spoke = time.monotonic()
        if self._shown:
            print(printable(line), file=sys.stderr, flush=True)
