"""Takes the findings of one group through one round: it applies their fixes, or words them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from precision_lint import frameworks
from precision_lint.editing.draft import Draft
from precision_lint.engine.checking import Checker, Item
from precision_lint.engine.diagnosing import diagnostics
from precision_lint.engine.outcome import Mended, Outcome
from precision_lint.engine.planning import Planner, choose
from precision_lint.interpreter.facts import Facts
from precision_lint.source.document import SourceError
from precision_lint.workspace.modules import Module

Judged = Sequence[tuple[Facts, list[Item]]]


def mend(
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
    outcome.mended += [_mended(drafts[draft], draft) for tied in chosen for draft in tied]
    return changed, [({m.path for d in tied for m in d.steps}, len(tied)) for tied in chosen]


def _mended(item: Item, draft: Draft) -> Mended:
    finding, document = item.finding, item.finding.site.module.document
    summary, row = draft.summary or finding.help, document.locate(finding.site.span.start).row
    about = item.rule.code, finding.message, summary, tuple(draft.risks)
    return Mended(*about, document, row, frameworks.of(draft.facts).has_targets)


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
