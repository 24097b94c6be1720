"""Chooses the entry points on which the findings in a file rest.

Those are the file itself and the files that import it, directly or not. A file that half the
project imports gets only the nearest, so that naming it costs little. A run on the whole project
makes the same choice, and so finds the same.
"""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

LEAST_BYTES = 150_000
SHARE = 0.01
"""The callers of a file may have `LEAST_BYTES` of text, or this share of the project's."""
NEAREST = 8


class Callers(NamedTuple):
    files: tuple[int, ...]
    is_complete: bool


class ImportGraph(NamedTuple):
    """Files are numbered."""

    files: Sequence[Path]
    importers: Sequence[Sequence[int]]
    sizes: Sequence[int]
    """What it costs to run each, which is nothing unless it is an entry point."""
    tests: frozenset[int]
    budget: int

    def callers(self, file: int) -> Callers:
        chosen, seen, wave, left = [file], {file}, [file], self.budget
        postponed: list[int] = []
        while wave or postponed:
            new = sorted({other for each in wave for other in self.importers[each]} - seen)
            seen.update(new)
            postponed += [each for each in new if each in self.tests]
            wave = [each for each in new if each not in self.tests]
            if not wave:
                wave, postponed = postponed, []
            for each in wave:
                left -= self.sizes[each]
                if left < 0:
                    return Callers(tuple(chosen), False)
                chosen += [each] if self.sizes[each] else []
        return Callers(tuple(chosen), True)

    def nearest(self, file: int, wanted: Container[Path]) -> list[Path]:
        """The nearest few of these files that import one, however many stand in between."""
        found, seen = [file], {file}
        for each in found:
            found += (new := sorted(set(self.importers[each]) - seen))
            seen.update(new)
        ordered = sorted(found, key=self.tests.__contains__)
        return [self.files[each] for each in ordered if self.files[each] in wanted][:NEAREST]


def budget(total_bytes: int) -> int:
    return max(LEAST_BYTES, int(SHARE * total_bytes))
