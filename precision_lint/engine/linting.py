"""The engine's entry point. It reads files and returns findings and new text, never writing."""

import pickle
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from precision_lint import frameworks
from precision_lint.config.selection import Selection
from precision_lint.config.settings import Settings
from precision_lint.engine import files
from precision_lint.engine.analysis import Analysis, Progress
from precision_lint.engine.outcome import Outcome
from precision_lint.engine.registry import CATALOGUE
from precision_lint.engine.tuning import tuned
from precision_lint.frameworks.base import Framework
from precision_lint.source import saved_model
from precision_lint.source.document import CONFIG_SUFFIXES, SourceError
from precision_lint.source.loading import load
from precision_lint.workspace.cache import digest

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
    from precision_lint.engine import fixing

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
        fixing.lint(analysis, frozenset(selected), fix, outcome)
    targeted = {change.document.path for change in outcome.mended if change.has_target}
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
