"""The engine's entry point. It reads files and returns findings and new text, never writing."""

import pickle
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from precision_lint import frameworks
from precision_lint.config.selection import Selection
from precision_lint.config.settings import Settings
from precision_lint.engine import files
from precision_lint.engine.analysis import Analysis, Progress
from precision_lint.engine.checker import Checker
from precision_lint.engine.coverage import measured
from precision_lint.engine.outcome import Batch, Coverage, Outcome
from precision_lint.engine.registry import CATALOGUE
from precision_lint.engine.tuning import tuned
from precision_lint.frameworks.base import Framework
from precision_lint.source import saved_model
from precision_lint.source.document import CONFIG_SUFFIXES, Change, Document, SourceError
from precision_lint.source.loading import load
from precision_lint.workspace.cache import digest
from precision_lint.workspace.modules import Module
from precision_lint.workspace.workspace import Workspace

_SAVED = (*CONFIG_SUFFIXES, *saved_model.SUFFIXES)


def run(
    paths: Sequence[Path],
    settings: Settings,
    *,
    fix: bool = False,
    contents: Mapping[Path, bytes] | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Lint the resolved `paths` of one project, once."""
    analysis = Analysis(settings)
    analysis.progress = progress or analysis.progress
    return lint(analysis, paths, fix=fix, contents=contents)


def lint(
    analysis: Analysis,
    paths: Sequence[Path],
    *,
    fix: bool = False,
    contents: Mapping[Path, bytes] | None = None,
) -> Outcome:
    """Lint files as they are now. `contents` stands in for what is on disk."""
    workspace, settings, contents = analysis.workspace, analysis.settings, contents or {}
    configs = [path for path in dict.fromkeys(paths) if path.suffix.lower() in _SAVED]
    code = dict.fromkeys(path for path in paths if path.suffix.lower() not in _SAVED)
    with tuned():
        workspace.refresh(code, contents)
        unreadable = {path: why for path, why in workspace.unreadable.items() if path in code}
        selected = [path for path in code if path not in unreadable]
        listing = (f"{path}{found}{path in code}" for path, found in workspace.digests.items())
        targets = workspace.targets
        chosen = targets.given(None), targets.has_both, targets.torch, sorted(targets.tensorflows)
        key = digest([settings._replace(jobs=None), chosen, *listing])
        stored = workspace.cache.get(key)
        outcome: Outcome | None = stored and pickle.loads(stored)
        if outcome is None or (fix and any(found.fix for found in outcome.diagnostics)):
            outcome = _lint(analysis, selected, fix)
            if not outcome.errors and not outcome.batches and not workspace.looked_around:
                workspace.cache.put(key, pickle.dumps(outcome))
        workspace.cache.save()
    for path in configs:
        try:
            with BytesIO(contents[path]) if path in contents else path.open("rb") as stream:
                outcome.diagnostics += files.saved(path, stream, Selection(settings, CATALOGUE))
        except OSError as error:
            unreadable[path] = error.strerror or ""
            continue
        choice = workspace.targets.given(None)
        outcome.targets[choice] = outcome.targets.get(choice, 0) + 1
    outcome.errors += [f"{path}: cannot be read: {why}" for path, why in unreadable.items()]
    _attach_documents(outcome, contents)
    return outcome


def _lint(analysis: Analysis, selected: Sequence[Path], fix: bool) -> Outcome:

    workspace, outcome = analysis.workspace, Outcome()
    used: dict[Framework, set[Path]] = {}
    for group in analysis.groups() if selected else ():
        if ours := group.roles.keys() & selected:
            used.setdefault(frameworks.REGISTERED[group.framework], set()).update(ours)
    for framework, ours in used.items():
        outcome.min_versions += framework.min_versions(workspace)
        if framework.has_targets and (len(used) == 1 or framework.evidence(workspace, ours) >= 1):
            proofs = (workspace.outline(path).proof for path in sorted(ours))
            outcome.targets = Counter(map(workspace.targets.given, proofs))
    if selected:
        _lint_until_stable(analysis, frozenset(selected), fix, outcome)
    targeted = {change.document.path for change in outcome.applied if change.has_target}
    for number, batch in enumerate(outcome.batches):
        if targeted & (paths := {after.path for _, after in batch.changes}):
            targets = frozenset(workspace.module(path).target for path in paths)
            outcome.batches[number] = batch._replace(targets=targets)
    return outcome


def _attach_documents(outcome: Outcome, contents: Mapping[Path, bytes]) -> None:
    fixed = {change.after.path: change.after for b in outcome.batches for change in b.changes}
    for diagnostic in outcome.diagnostics:
        paths = {diagnostic.path, *(place.path for place in diagnostic.related)}
        paths.update(edit.path for edit in (diagnostic.fix.edits if diagnostic.fix else ()))
        for path in paths - outcome.documents.keys():
            if path.suffix.lower() in saved_model.SUFFIXES:
                continue
            with suppress(OSError, SourceError):
                outcome.documents[path] = fixed.get(path) or load(
                    path, contents[path] if path in contents else path.read_bytes()
                )


MAX_ROUNDS = 10


def _lint_until_stable(
    analysis: Analysis, selected: frozenset[Path], fix: bool, outcome: Outcome
) -> None:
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
                from precision_lint.engine.fix_round import (
                    fix_or_report,
                )  # Most runs of a hook find nothing.

                changed, tied = fix_or_report(checker, judged, fix and round_ < MAX_ROUNDS, outcome)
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
