"""Turns findings, and the answers of their codemods, into plain diagnostics."""

from collections.abc import Sequence
from pathlib import Path

from precision_lint.editing.draft import Draft
from precision_lint.engine.checking import Item
from precision_lint.engine.planning import Answer, Planner, Postponed
from precision_lint.findings import NoFix
from precision_lint.source.diagnostics import Diagnostic, Location, Related, Suggestion
from precision_lint.workspace.modules import Site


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
