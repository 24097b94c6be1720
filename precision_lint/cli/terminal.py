"""Colour, notices and the progress bar."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from precision_lint.report.base import RED, printable

PROGRESS_DELAY = 1.0
SECONDS_BETWEEN_LINES = 30.0


def has_colour(stream: TextIO) -> bool:
    """Colour is for terminals, unless `NO_COLOR` or `FORCE_COLOR` says otherwise."""
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or _is_terminal(stream)


def emit(output: str | bytes) -> None:
    """Write to standard output. A reader that has had enough, such as `head`, is no error."""
    try:
        if isinstance(output, bytes):
            sys.stdout.buffer.write(output)
        else:
            sys.stdout.write(output)
        sys.stdout.flush()
    except OSError as problem:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(problem, BrokenPipeError):
            error(f"cannot write the report: {problem.strerror}")
            sys.exit(2)


def notice(message: str) -> None:
    """Write one line to standard error."""
    print(printable(message), file=sys.stderr)


def error(message: str) -> None:
    """Say why part of the job was not done."""
    label = f"\x1b[{RED}merror\x1b[0m" if has_colour(sys.stderr) else "error"
    print(f"{label}: {printable(message)}", file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[int, int], None]]:
    """Give a callback that shows how far a run is: in a bar on a terminal, or else in lines."""
    if not _is_terminal(sys.stderr):
        yield _lines()
        return
    due = time.monotonic() + PROGRESS_DELAY
    draw: Callable[[int, int], None] | None = None

    def update(done: int, total: int) -> None:
        nonlocal due, draw
        if time.monotonic() >= due:
            draw = draw or stack.enter_context(_bar())
            draw(done, total)
            due = time.monotonic() + 0.1

    with ExitStack() as stack:
        yield update


def _lines() -> Callable[[int, int], None]:
    due = time.monotonic() + SECONDS_BETWEEN_LINES

    def update(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            notice(f"Checking: {done:,} of {total:,} done.")
            due = time.monotonic() + SECONDS_BETWEEN_LINES

    return update


@contextmanager
def _bar() -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    # No refresh thread, because the engine forks its workers.
    columns = "Checking", BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True
    ) as bar:
        task = bar.add_task("")
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"
