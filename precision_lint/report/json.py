"""A list shaped like ruff's."""

import json

from precision_lint.report.base import Report
from precision_lint.source.diagnostics import Diagnostic, Related, Replacement


def render(report: Report) -> str:
    """Return the whole output."""
    return json.dumps([_finding(found) for found in report.diagnostics], indent=2) + "\n"


def _finding(diagnostic: Diagnostic) -> dict[str, object]:
    fix = diagnostic.fix and {
        "applicability": diagnostic.fix.applicability,
        "message": diagnostic.fix.message,
        "edits": [{"content": edit.content, **_span(edit)} for edit in diagnostic.fix.edits],
    }
    return {
        "code": diagnostic.code,
        "name": diagnostic.name,
        "message": diagnostic.message,
        **_span(diagnostic),
        "help": diagnostic.help or None,
        "fix": fix,
        "related": [{"message": other.message, **_span(other)} for other in diagnostic.related],
    }


def _span(item: Diagnostic | Related | Replacement) -> dict[str, object]:
    return {
        "filename": str(item.path),
        "cell": item.start.cell,
        "location": {"row": item.start.row, "column": item.start.column},
        "end_location": {"row": item.end.row, "column": item.end.column},
    }
