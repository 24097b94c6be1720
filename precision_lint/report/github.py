"""Workflow commands, which GitHub Actions shows as annotations."""

from pathlib import Path

from precision_lint.report.base import Report, printable
from precision_lint.source.diagnostics import Diagnostic

_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(report: Report) -> str:
    """Return the whole output."""
    return "".join(_annotation(report, found) + "\n" for found in report.diagnostics)


def _annotation(report: Report, diagnostic: Diagnostic) -> str:
    path, start, end = diagnostic.path, diagnostic.start, diagnostic.end
    properties: dict[str, object] = {
        "title": f"precision-lint {diagnostic.code} ({diagnostic.name})",
        "file": Path(report.name(path)).as_posix(),
        "line": report.file_row(path, start),
        "endLine": report.file_row(path, end),
    }
    if start.row == end.row and start.cell is None:  # GitHub takes columns only within one line.
        properties |= {"col": start.column, "endColumn": end.column}
    lines = [f"{report.place(path, start)}: {diagnostic.code} {diagnostic.message}"]
    lines += [f"{report.place(r.path, r.start)}: {r.message}" for r in diagnostic.related]
    lines += filter(None, [diagnostic.help])
    head = ",".join(f"{key}={str(value).translate(_PROPERTY)}" for key, value in properties.items())
    return printable(f"::error {head}::" + "\n".join(lines).translate(_MESSAGE))
