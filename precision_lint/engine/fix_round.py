"""Takes the findings of one group through one round: it applies their fixes, or words them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from precision_lint import frameworks
from precision_lint.editing.draft import Draft
from precision_lint.engine.checker import Checker, Item
from precision_lint.engine.outcome import AppliedFix, Outcome
from precision_lint.engine.planner import Answer, Planner, Postponed, choose
from precision_lint.findings import NoFix
from precision_lint.interpreter.facts import Facts
from precision_lint.source.diagnostics import Diagnostic, Location, Related, Suggestion
from precision_lint.source.document import SourceError
from precision_lint.workspace.modules import Module, Site

Judged = Sequence[tuple[Facts, list[Item]]]


def fix_or_report(
    checker: Checker, judged: Judged, fix: bool, outcome: Outcome
) -> tuple[list[Module], list[tuple[set[Path], int]]]:
    """The modules that changed, and the files and size of each set of tied fixes.

    If none changed, the findings go into the outcome.
    """
    unsafe = checker.workspace.settings.unsafe_fixes
    plans = [(items, Planner(f, items, checker.selected, checker.crashed)) for f, items in judged]
    drafts = {
        answer: item
        for items, planner in (plans if fix else ())
        for item, answer in zip(items, planner.answers(unsafe=unsafe), strict=True)
        if item.shown and isinstance(answer, Draft) and (unsafe or not answer.risks)
    }
    changed, chosen = _apply(checker, list(drafts))
    if not changed:
        outcome.diagnostics += [d for plan in plans for d in diagnostics(*plan, unsafe)]
        return [], []
    outcome.applied += [_applied(drafts[draft], draft) for tied in chosen for draft in tied]
    return changed, [({m.path for d in tied for m in d.steps}, len(tied)) for tied in chosen]


def _applied(item: Item, draft: Draft) -> AppliedFix:
    finding, document = item.finding, item.finding.site.module.document
    summary, row = draft.summary or finding.help, document.locate(finding.site.span.start).row
    about = item.rule.code, finding.message, summary, tuple(draft.risks)
    written = tuple(
        (module.document, step.site.position[0], step.written)
        for module, steps in draft.steps.items()
        for step in steps
    )
    return AppliedFix(*about, document, row, frameworks.of(draft.facts).has_targets, written)


def _apply(checker: Checker, drafts: Sequence[Draft]) -> tuple[list[Module], list[list[Draft]]]:
    """Apply one round. A file whose result is unusable drops out, with the fixes that it shares."""
    if not drafts:
        return [], []
    from precision_lint.editing import applying  # LibCST takes long to import.

    workspace = checker.workspace
    while True:
        chosen = choose(drafts, checker.errors)
        members = [draft for group in chosen for draft in group]
        edited = []
        for module in dict.fromkeys(m for draft in members for m in draft.steps):
            steps = [step for draft in members for step in draft.steps.get(module, ())]
            try:
                after = applying.fixed(module, steps, partial(workspace.is_exported, module))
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


def diagnostics(items: Sequence[Item], planner: Planner, unsafe: bool) -> list[Diagnostic]:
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
            try:
                found.append(_diagnostic(item, first))
            except Exception:
                planner.crashed(f"the fix for {item.rule.code}", item.finding.site.module.path)
                found.append(_diagnostic(item, None))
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
        from precision_lint.editing import applying  # LibCST takes long to import.

        because += answer.because
        edits = applying.replacements(answer.steps)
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
