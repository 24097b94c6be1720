"""Lints one group of files, and fixes it until nothing changes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from precision_lint.analysis.modules import Module, Site
from precision_lint.analysis.project import Footprint, Project
from precision_lint.editing.draft import Draft
from precision_lint.editing.rewrites import flatten
from precision_lint.editing.tidy import tidied
from precision_lint.engine import files
from precision_lint.engine.checking import Checker
from precision_lint.engine.outcome import Batch, Outcome
from precision_lint.engine.planning import Answer, Item, Planner, Postponed, choose
from precision_lint.engine.pool import Pool
from precision_lint.findings import NoFix
from precision_lint.source.diagnostics import Diagnostic, Location, Related, Replacement, Suggestion
from precision_lint.source.document import Change, Document, SourceError

MAX_ROUNDS = 10


def lint(
    project: Project,
    group: Sequence[Path],
    selected: Collection[Path],
    pool: Pool | None,
    fix: bool,
) -> Outcome:
    checker = Checker(project, selected)
    originals: dict[Path, Document] = {}
    applied: list[tuple[set[Path], int]] = []
    for round_ in range(MAX_ROUNDS + 1):
        facts = checker.analyse(project.roots(group, selected), pool)
        items = checker.check(facts)
        planner = Planner(facts, items, selected, checker.crashed)
        if not fix or round_ == MAX_ROUNDS:
            break
        unsafe = project.settings.unsafe_fixes
        drafts = [
            answer
            for item, answer in zip(items, planner.answers(unsafe=unsafe), strict=True)
            if item.shown and isinstance(answer, Draft) and (unsafe or not answer.risks)
        ]
        edited, chosen = _apply(checker, drafts)
        if not edited:
            break
        for module in edited:
            originals.setdefault(module.path, project.document(module.path))
            project.replace(module.document)
        for members in chosen:
            applied.append(({m.path for draft in members for m in draft.rewrites}, len(members)))
    for root, loaded in facts.loaded.items():
        project.footprints[root] = Footprint(project.warmth.signature, loaded)
    diagnostics = _diagnostics(items, planner, project.settings.unsafe_fixes)
    for path in selected:
        if files.checked_with_group(project, path):
            diagnostics += _own_findings(checker, path)
    batches = _batches(project, originals, applied, checker.errors)
    return Outcome(diagnostics, batches, list(checker.errors.values()), {})


def _own_findings(checker: Checker, path: Path) -> list[Diagnostic]:
    module = checker.project.module(path)
    if module is None:
        return files.unparsed(path, (checker.project.failures[path],), checker.selection)
    broken = files.unparsed(path, module.document.problems, checker.selection)
    return broken + files.unused(module.document, checker.selection, checker.suppressions_in(path))


def _apply(checker: Checker, drafts: Sequence[Draft]) -> tuple[list[Module], list[list[Draft]]]:
    """Apply one round. A file whose result is unusable drops out, with the fixes that it shares."""
    project = checker.project
    while True:
        chosen = choose(drafts, checker.errors)
        members = [draft for group in chosen for draft in group]
        edited = []
        for module in dict.fromkeys(m for draft in members for m in draft.rewrites):
            rewrites = [r for draft in members for r in draft.rewrites.get(module, ())]
            try:
                after = Module(
                    module.document.edited(flatten(module.text, rewrites)), module.target
                )
                after = tidied(module, after, partial(project.is_exported, module))
            except SourceError as error:
                reason = f"the fixed text is unusable ({error.message})"
                checker.errors[module.path] = f"{module.path}: {reason}; the file is left as it was"
                break
            except Exception:
                checker.crashed("applying the fixes", module.path)
                break
            if after.text != module.text:
                edited.append(after)
        else:
            return edited, chosen


def _batches(
    project: Project,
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
            changes = tuple(Change(originals[path], project.document(path)) for path in changed)
            batches.append(Batch(changes, count))
    return batches


def _diagnostics(items: Sequence[Item], planner: Planner, unsafe: bool) -> list[Diagnostic]:
    if not any(item.shown for item in items):
        return []
    found = []
    safe, bold = planner.answers(unsafe=False), planner.answers(unsafe=True)
    for item, first, second in zip(items, safe, bold, strict=True):
        if item.shown:
            if isinstance(first, NoFix) and isinstance(second, Draft):
                second.unsafe("it changes together with a use whose fix is unsafe")
                first = second
            elif unsafe and isinstance(first, Draft) and isinstance(second, Postponed):
                first = second
            found.append(_diagnostic(item, first))
    return found


def _place(site: Site) -> tuple[Path, Location, Location]:
    document = site.module.document
    return document.path, document.locate(site.span.start), document.locate(site.span.end)


def _diagnostic(item: Item, answer: Answer) -> Diagnostic:
    finding = item.finding
    advice, because, suggestion = finding.help, list(finding.because), None
    message = finding.message
    if isinstance(answer, NoFix):
        # What a person must decide belongs in the message, which every format shows.
        if isinstance(answer, Postponed):
            advice = f"{advice}. Not fixed: {answer.reason}"
        else:
            message = f"{message}. Not fixed: {answer.reason}"
        because += answer.because
    elif answer is not None:
        edits = tuple(
            Replacement(m.path, m.document.locate(e.start), m.document.locate(e.end), e.content)
            for m, rewrites in answer.rewrites.items()
            for e in flatten(m.text, rewrites)
        )
        summary = "; ".join(answer.risks) or answer.summary or finding.help
        suggestion = Suggestion("unsafe" if answer.risks else "safe", summary, edits)
    related = tuple(Related(*_place(site), why) for site, why in dict(because).items())
    return Diagnostic(
        item.rule.code,
        item.rule.name,
        message,
        *_place(finding.site),
        advice,
        suggestion,
        related[:8],
    )
