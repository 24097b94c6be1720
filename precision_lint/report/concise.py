"""One line for each finding."""

from precision_lint.report.base import BOLD, CYAN, RED, Report, printable
from precision_lint.source.diagnostics import Diagnostic


def render(report: Report) -> str:
    """Return the whole output."""
    return "".join(headline(report, diagnostic) + "\n" for diagnostic in report.diagnostics)


def headline(report: Report, diagnostic: Diagnostic) -> str:
    """Where, which rule and what. `[*]` marks a finding with a safe fix."""
    parts = [
        report.paint(report.place(diagnostic.path, diagnostic.start), BOLD) + ":",
        report.paint(diagnostic.code, RED),
    ]
    if diagnostic.fix and diagnostic.fix.applicability == "safe":
        parts.append(report.paint("[*]", CYAN))
    return " ".join([*parts, printable(diagnostic.message), f"({diagnostic.name})"])
