"""Dtypes as the protocol's hovers and inlay hints."""

import re
from pathlib import Path

from lsprotocol import types

from precision_lint.engine.inferred_dtypes import Inferred
from precision_lint.report.base import printable
from precision_lint.report.dtypes import described
from precision_lint.server.editor import Editor
from precision_lint.server.jobs import dtypes
from precision_lint.server.jobs.options import INLAY_HINTS
from precision_lint.server.workers import Worker


async def hover(
    editor: Editor, worker: Worker, path: Path, position: types.Position
) -> types.Hover | None:
    text = editor.text(path)
    found = await worker.ask(dtypes.pointed, path, text.location(position))
    if found is None:
        return None
    lines: list[str] = []
    for source in found.sources:
        lines += _lines(
            source, f" (line {source.start.row})" if source.start != found.start else ""
        )
    kind, value = types.MarkupKind.PlainText, "\n".join(lines)
    if types.MarkupKind.Markdown in (editor.supports("text_document.hover.content_format") or ()):
        fence = max(["``", *re.findall("`+", value)], key=len) + "`"
        kind, value = types.MarkupKind.Markdown, f"{fence}text\n{value}\n{fence}"
    return types.Hover(types.MarkupContent(kind, value), text.range(found.start, found.end))


async def inlay_hints(
    editor: Editor, worker: Worker, path: Path, within: types.Range
) -> list[types.InlayHint]:
    view, text = editor.view(), editor.text(path)
    if view.options[view.folder_of(path)].get(INLAY_HINTS) is False:
        return []
    hints = []
    for tensor in await worker.ask(dtypes.changes, path) or ():
        if within.start <= (position := text.position(tensor.end)) <= within.end:
            names = dict.fromkeys(each.dtype or "unknown" for each in tensor.possibilities)
            label, tooltip = f": {' | '.join(names)}", "\n".join(_lines(tensor))
            hints.append(
                types.InlayHint(position, label, types.InlayHintKind.Type, tooltip=tooltip)
            )
    return sorted(hints, key=lambda hint: (hint.position.line, hint.position.character))


def _lines(tensor: Inferred, where: str = "") -> list[str]:
    name = " ".join(tensor.name.split())
    return [printable(f"{name}{where}: {described(each)}") for each in tensor.possibilities]
