"""Each finding with its source, carets under the fault, and what to do."""

import unicodedata
from collections.abc import Iterator

from precision_lint.report.base import BLUE, BOLD, RED, Report, printable
from precision_lint.report.concise import headline
from precision_lint.source.diagnostics import Diagnostic

MAX_ROWS = 4
MAX_COLUMNS = 160


def render(report: Report) -> str:
    """Return the whole output."""
    return "".join("\n".join(_block(report, found)) + "\n\n" for found in report.diagnostics)


def _block(report: Report, diagnostic: Diagnostic) -> Iterator[str]:
    yield headline(report, diagnostic)
    excerpt = list(_excerpt(report, diagnostic))
    margin = " " * len(str(excerpt[-1][0] if excerpt else 0))
    bar = report.paint(f"{margin} |", BLUE)
    if excerpt:
        yield bar
    for row, line, indent, width in excerpt:
        yield f"{report.paint(f'{row:>{len(margin)}} |', BLUE)} {line}".rstrip()
        if width:
            yield f"{bar} {' ' * indent}{report.paint('^' * width, RED)}"
    for label, note in _notes(report, diagnostic):
        yield f"{margin} {report.paint('=', BLUE)} {report.paint(label, BOLD)}: {printable(note)}"


def _notes(report: Report, diagnostic: Diagnostic) -> Iterator[tuple[str, str]]:
    for related in diagnostic.related:
        yield "note", f"{report.place(related.path, related.start)}: {related.message}"
    if diagnostic.help:
        yield "help", diagnostic.help
    if (fix := diagnostic.fix) and fix.applicability == "unsafe":
        yield "unsafe fix", fix.message
    elif fix and fix.message and fix.message != diagnostic.help:
        yield "fix", fix.message


def _excerpt(report: Report, diagnostic: Diagnostic) -> Iterator[tuple[int, str, int, int]]:
    """Each row, its text, and the indent and width of its carets."""
    document = report.documents.get(diagnostic.path)
    start, end = diagnostic.start, diagnostic.end
    if document is None or not document.line(start):
        return
    last = end.row - (end.column == 1) if end.cell == start.cell else start.row
    for row in range(start.row, min(max(last, start.row) + 1, start.row + MAX_ROWS)):
        line = document.line(start._replace(row=row))
        left = start.column - 1 if row == start.row else len(line) - len(line.lstrip())
        right = max(end.column - 1, left) if row == end.row else len(line)
        before, marked, after = line[:left], line[left:right], line[right:]
        if len(line) > MAX_COLUMNS:
            before = before if len(before) <= 40 else "..." + before[-37:]
            marked, after = (marked, after) if len(marked) <= 80 else (marked[:80], "...")
            after = after if len(after) <= 40 else after[:37] + "..."
        before, marked, after = (
            printable(s.replace("\t", "    ")) for s in (before, marked, after)
        )
        yield row, before + marked + after, _width(before), max(_width(marked), row == start.row)


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )
