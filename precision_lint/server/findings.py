"""Findings, and their fixes and suppressions, as the protocol's diagnostics and code actions."""

from collections.abc import Callable, Iterator
from pathlib import Path

from lsprotocol import types

from precision_lint.engine.files import SYNTAX_ERROR, UNUSED_SUPPRESSION
from precision_lint.report.base import counted, printable
from precision_lint.server.editor import NAME, Editor
from precision_lint.server.jobs import fixes
from precision_lint.server.text import Text
from precision_lint.server.workers import Worker
from precision_lint.source.diagnostics import Diagnostic


def converted(
    found: Diagnostic, editor: Editor, text: Callable[[Path], Text], *, related: bool = True
) -> types.Diagnostic:
    # Why a fix waits holds for the open files alone. A code action may edit the others too.
    advice = found.help.partition(". Not fixed: ")[0]
    places = [
        types.DiagnosticRelatedInformation(
            types.Location(editor.uri(each.path), text(each.path).range(each.start, each.end)),
            printable(each.message),
        )
        for each in (found.related if related else ())
    ]
    severity = types.DiagnosticSeverity
    return types.Diagnostic(
        text(found.path).range(found.start, found.end),
        "\n".join(printable(line) for line in (found.message, advice) if line),
        severity=severity.Error if found.code == SYNTAX_ERROR[0] else severity.Warning,
        code=found.code,
        source=NAME,
        tags=[types.DiagnosticTag.Unnecessary] if found.code == UNUSED_SUPPRESSION[0] else None,
        related_information=places or None,
    )


QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = f"{types.CodeActionKind.SourceFixAll.value}.{NAME}"


async def offered(
    editor: Editor, worker: Worker, path: Path, params: types.CodeActionParams
) -> list[types.CodeAction]:
    only, revision = params.context.only, editor.revision
    actions: list[types.CodeAction] = []

    def is_wanted(kind: str) -> bool:
        return not only or any(f"{kind}.".startswith(each + ".") for each in only)

    if is_wanted(QUICK_FIX):
        start, end = params.range.start, params.range.end  # which is not part of the range
        last = max(start.line, end.line - (end.character == 0))
        rows = range(start.line + 1, last + 2)
        for remedies in await worker.ask(fixes.remedies, path, rows) or ():
            actions += _quick_fixes(editor, remedies)
    # A client that asks at every move of the cursor does not show source actions there.
    in_passing = not only and params.context.trigger_kind == types.CodeActionTriggerKind.Automatic
    wants_all = is_wanted(FIX_ALL) and not in_passing
    if wants_all and (rewrites := await worker.ask(fixes.fix_all, path)):
        title = f"{NAME}: fix all in this file"
        actions.append(types.CodeAction(title, FIX_ALL, edit=_edit(editor, rewrites)))
    return actions if revision == editor.revision else []


def _quick_fixes(editor: Editor, remedies: fixes.Remedies) -> Iterator[types.CodeAction]:
    found, fix, suppression = remedies
    about = [converted(found, editor, editor.text, related=False)]
    if fix and fix.rewrites:
        title, edit = _title(found.code, found.path, fix), _edit(editor, fix.rewrites)
        yield types.CodeAction(title, QUICK_FIX, about, is_preferred=not fix.risks, edit=edit)
    elif fix and editor.supports("text_document.code_action.disabled_support"):
        why = types.CodeActionDisabled(printable(fix.summary))
        yield types.CodeAction(f"Fix {found.code}", QUICK_FIX, about, disabled=why)
    if suppression:
        title = f"Suppress {found.code} ({found.name}) with a comment"
        yield types.CodeAction(title, QUICK_FIX, about, edit=_edit(editor, suppression))


def _title(code: str, path: Path, fix: fixes.Fix) -> str:
    elsewhere = ", ".join(other.name for other in fix.rewrites if other != path)
    notes = [
        *([f"with {counted(fix.others, 'other finding')}"] if fix.others else []),
        *([f"edits {elsewhere}"] if elsewhere else []),
        *fix.risks,
    ]
    title = f"{'Unsafe fix for' if fix.risks else 'Fix'} {code}: {fix.summary}"
    return printable(f"{title} ({'; '.join(notes)})" if notes else title)


def _edit(editor: Editor, rewrites: fixes.Rewrites) -> types.WorkspaceEdit:
    """With versions, where the client takes them, so that it refuses an edit of older text."""
    edits = {path: editor.text(path, old).edits(new) for path, (old, new) in rewrites.items()}
    if not editor.supports("workspace.workspace_edit.document_changes"):
        return types.WorkspaceEdit({editor.uri(path): each for path, each in edits.items()})
    changes = []
    for path, each in edits.items():
        version = editor.buffers[path].version if path in editor.buffers else None
        document = types.OptionalVersionedTextDocumentIdentifier(editor.uri(path), version)
        changes.append(types.TextDocumentEdit(document, each))
    return types.WorkspaceEdit(document_changes=changes)
