"""Finds the removed casts that make a case raise."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

import drivers
import mutating
import runs
from drivers import Case
from libraries import Library

GROUPS = PRECISION, GENERAL = "raise only under mixed_float16", "raise under float32 too"
_CASES_PER_PLACE = 3
# A call that lacks a required argument, or a killed process, says nothing about dtypes.
_UNRELATED = re.compile(r"missing \d+ required|missing required|the process ended", re.IGNORECASE)


class Mutant(NamedTuple):
    case: Case
    file: str
    span: mutating.Span
    line: int
    text: str
    group: str
    error: str
    raised_at: str

    def project(self) -> dict[str, str]:
        return runs.project(self.case) | {self.file: self.text}


def find(library: Library) -> list[Mutant]:
    """At most one mutant for each place, from the first cases that execute it."""
    reaching: dict[tuple[str, mutating.Span], list[Case]] = defaultdict(list)
    for case, recording in runs.recorded(library, drivers.cases(library)):
        for file, *span in recording["places"]:
            reaching[file, tuple(span)].append(case)
    found = []
    for (file, span), cases in sorted(reaching.items()):
        kept = None
        for case in cases[:_CASES_PER_PLACE]:
            mutant = _tried(case, file, span)
            if mutant and mutant.group == PRECISION:
                kept = mutant
                break
            kept = kept or mutant
        if kept:
            found.append(kept)
    return found


def _tried(case: Case, file: str, span: mutating.Span) -> Mutant | None:
    target, mixed, full = case.library.target, runs.project(case), runs.project(case, "float32")
    text, line = mutating.without(mixed[file], span)
    result = runs.execution(mixed | {file: text}, target)
    if "error" not in result or _UNRELATED.search(result["error"]):
        return None
    if "error" in runs.execution(mixed, target):
        return None
    group = GENERAL if "error" in runs.execution(full | {file: text}, target) else PRECISION
    if group == GENERAL and "error" in runs.execution(full, target):
        return None
    return Mutant(case, file, span, line, text, group, result["error"], result.get("raised_at", ""))
