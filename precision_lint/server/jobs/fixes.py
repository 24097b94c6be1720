"""The new text that a fix, all fixes, or a suppression would give."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from precision_lint.config import discovery, noqa
from precision_lint.editing.draft import Draft
from precision_lint.engine.checker import Checker, Item
from precision_lint.engine.linting import lint
from precision_lint.engine.planner import Planner, choose
from precision_lint.engine.tuning import tuned
from precision_lint.findings import NoFix
from precision_lint.server.jobs.checking import findings
from precision_lint.server.jobs.projects import Loaded, Projects
from precision_lint.server.jobs.view import View, text_of
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Change, SourceError
from precision_lint.source.loading import load

Rewrites = dict[Path, tuple[str, str]]
"""Each file's text before and after."""


class Fix(NamedTuple):
    """Without rewrites, the summary says why there is no fix."""

    summary: str
    rewrites: Rewrites
    risks: tuple[str, ...] = ()
    others: int = 0
    """How many other findings can only be fixed together with this one."""


class Remedies(NamedTuple):
    diagnostic: Diagnostic
    fix: Fix | None
    suppression: Rewrites


def remedies(projects: Projects, view: View, path: Path, rows: range) -> list[Remedies]:
    """For each finding that touches these rows."""
    if (loaded := projects.holding(path, view)) is None:
        return []
    found = _touching(loaded, path, rows)
    if not all(_is_current(loaded, each.fix.rewrites) for each in found if each.fix):
        loaded.forget()
        found = _touching(loaded, path, rows)
    return found


def fix_all(projects: Projects, view: View, path: Path) -> Rewrites:
    """What `--fix` does when it is given this one file."""
    loaded = projects.holding(path, view)
    return loaded.answer(_fixed, path) if loaded else {}


def _touching(loaded: Loaded, path: Path, rows: range) -> list[Remedies]:
    return [
        loaded.answer(_remedies, found)
        for found in loaded.answer(findings).diagnostics
        if found.path == path and noqa.is_suppressible(found)
        if found.start.row < rows.stop and rows.start <= found.end.row
    ]


def _is_current(loaded: Loaded, rewrites: Rewrites) -> bool:
    """A closed file has no version to guard it, and may change without the client saying so."""
    closed = rewrites.keys() - loaded.contents.keys()
    try:
        return all(text_of(load(path, path.read_bytes())) == rewrites[path][0] for path in closed)
    except (OSError, SourceError):
        return False


def _fixed(loaded: Loaded, path: Path) -> Rewrites:
    outcome = lint(loaded.analysis, [path], fix=True, contents=loaded.contents)
    return _rewrites(change for batch in outcome.batches for change in batch.changes)


def _rewrites(changes: Iterable[Change]) -> Rewrites:
    return {b.path: (text_of(b), text_of(a)) for b, a in changes if b.data != a.data}


def _remedies(loaded: Loaded, found: Diagnostic) -> Remedies:
    document = load(found.path, loaded.contents[found.path])
    place = found.code, found.path, document.offset(found.start)
    with tuned():
        loaded.analysis.workspace.refresh(loaded.project.files, loaded.contents)
        fixes = (
            _fix(loaded, items, planner, index)
            for items, planner in _planned(loaded, found.path)
            for index, item in enumerate(items)
            for site in [item.finding.site]
            if (item.rule.code, site.module.path, site.span.start) == place
            if document.locate(site.span.end) == found.end
        )
        fix = next(fixes, None)
    try:
        suppression = _rewrites([Change(document, noqa.added(document, [found]))])
    except SourceError:
        suppression = {}
    return Remedies(found, fix, suppression)


def _planned(loaded: Loaded, path: Path) -> Iterator[tuple[list[Item], Planner]]:
    """A fix may edit any file that is not excluded, open or not."""
    analysis = loaded.analysis
    for view in [view for views in analysis.explore([path]) for view in views]:
        roles = view.group.roles
        ours = frozenset(p for p in roles if not discovery.is_excluded(p, analysis.settings))
        checker = Checker(analysis.workspace, ours)
        facts, items = checker.judge(
            analysis, view._replace(files=ours) if view.is_complete and view.files else view
        )
        yield items, Planner(facts, items, ours, checker.crashed)


def _fix(loaded: Loaded, items: Sequence[Item], planner: Planner, index: int) -> Fix | None:
    """One fix with those that are tied to it: an import changes only together with its uses."""
    from precision_lint.editing import applying  # LibCST takes long to import.

    answers = planner.answers(unsafe=False)
    unsafe = not isinstance(answer := answers[index], Draft) or bool(answer.risks)
    answers = planner.answers(unsafe=unsafe)
    if not isinstance(own := answers[index], Draft):
        return Fix(own.reason, {}) if isinstance(own, NoFix) else None
    others = [
        draft
        for item, draft in zip(items, answers, strict=True)
        if item.shown and isinstance(draft, Draft) and draft is not own
        if unsafe or not draft.risks
    ]
    tied = next((group for group in choose([own, *others], ()) if own in group), [])
    changes = []
    for module in dict.fromkeys(module for draft in tied for module in draft.steps):
        steps = [step for draft in tied for step in draft.steps.get(module, ())]
        is_exported = partial(loaded.analysis.workspace.is_exported, module)
        try:
            after = applying.fixed(module, steps, is_exported)
        except SourceError as error:
            return Fix(error.message, {})
        changes.append(Change(module.document, after.document))
    risks = tuple(dict.fromkeys(risk for draft in tied for risk in draft.risks))
    if unsafe and not risks:
        risks = ("it changes together with a use whose fix is unsafe",)
    summary, rewrites = own.summary or items[index].finding.help, _rewrites(changes)
    return Fix(summary, rewrites, risks, len(tied) - 1) if rewrites else None
