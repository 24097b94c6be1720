"""What both benchmarks share: their options, their worker processes and their tables."""

from __future__ import annotations

import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple, TypeVar

from libraries import Library

T = TypeVar("T")
R = TypeVar("R")


class Options(NamedTuple):
    libraries: Sequence[Library]
    fix: bool
    verbose: bool
    keep: Path | None
    unread: bool
    jobs: int

    def shows(self, library: Library) -> bool:
        """Whether anything but counts may be shown of the library."""
        return self.unread or not library.unread


def mapped(function: Callable[[T], R], items: Iterable[T], jobs: int) -> list[R]:
    if jobs == 1:
        return [function(item) for item in items]
    # A forked worker would hold the pipes of the TensorFlow servers.
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        return list(pool.map(function, items))


def crash() -> str:
    """The exception being handled."""
    return traceback.format_exc(limit=-4).rstrip()


def print_crash(options: Options, library: Library, where: str, error: str) -> None:
    if options.shows(library):
        print(f"CRASH {where}\n{error}")
    else:
        print(f"CRASH in {library.name}, which --unread shows")


def percent(part: int, whole: int) -> str:
    return f"{part} ({part / whole:.1%})" if whole else "-"


def print_table(
    title: str,
    counts: Mapping[Library, Counter[str]],
    columns: Mapping[str, Callable[[Counter[str]], object]],
) -> None:
    """A row for each library, one for the read ones together, and one for the unread ones."""
    rows = [["library", *columns]]
    for unread, name in ((False, "all read"), (True, "all unread")):
        part = {each.name: count for each, count in counts.items() if each.unread == unread}
        if part:
            part[name] = sum(part.values(), Counter())
        for label, count in part.items():
            rows.append([label, *(str(cell(count)) for cell in columns.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}")
    for label, *cells in rows:
        print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
