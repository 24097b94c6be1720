"""Lints each group of files, and fixes it until nothing changes."""

from collections.abc import Collection, Sequence
from pathlib import Path

from precision_lint.engine.analysis import Analysis
from precision_lint.engine.checking import Checker
from precision_lint.engine.coverage import measured
from precision_lint.engine.outcome import Batch, Coverage, Outcome
from precision_lint.source.document import Change, Document
from precision_lint.workspace.modules import Module
from precision_lint.workspace.workspace import Workspace

MAX_ROUNDS = 10


def lint(analysis: Analysis, selected: frozenset[Path], fix: bool, outcome: Outcome) -> None:
    """Each round judges the groups that the last one edited."""
    workspace = analysis.workspace
    checker = Checker(workspace, selected)
    originals: dict[Path, Document] = {}
    applied: list[tuple[set[Path], int]] = []
    waiting = set(selected)
    for round_ in range(MAX_ROUNDS + 1):
        edited: list[Module] = []
        for views in analysis.explore(frozenset(waiting)):
            checker.suppressions = {}
            ours = selected.intersection(views[0].group.roles)
            judged, coverage = [], Coverage()
            for view in views:
                facts, items = checker.judge(analysis, view)
                coverage.merge(measured(analysis, view, facts))
                if any(item.shown for item in items):
                    judged.append((facts, items))
            changed: list[Module] = []
            if judged:
                from precision_lint.engine.mending import mend  # Most runs of a hook find nothing.

                changed, tied = mend(checker, judged, fix and round_ < MAX_ROUNDS, outcome)
                edited += changed
                applied += tied
            if not changed:
                waiting -= ours
                outcome.diagnostics += checker.own(ours)
                outcome.coverage.merge(coverage)
        for module in edited:
            originals.setdefault(module.path, workspace.module(module.path).document)
            workspace.edit(module.document)
        if not edited:
            break
    outcome.batches = _batches(workspace, originals, applied, checker.errors)
    outcome.errors += checker.errors.values()


def _batches(
    workspace: Workspace,
    originals: dict[Path, Document],
    applied: Sequence[tuple[set[Path], int]],
    failed: Collection[Path],
) -> list[Batch]:
    merged: list[tuple[set[Path], int]] = []
    for paths, count in applied:
        sharing = [batch for batch in merged if batch[0] & paths]
        merged = [batch for batch in merged if not batch[0] & paths]
        merged.append((paths.union(*(p for p, _ in sharing)), count + sum(n for _, n in sharing)))
    batches = []
    for paths, count in merged:
        changed = sorted(paths & originals.keys())
        if changed and paths.isdisjoint(failed):
            changes = tuple(
                Change(originals[path], workspace.module(path).document) for path in changed
            )
            batches.append(Batch(changes, count))
    return batches
