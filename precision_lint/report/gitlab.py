"""GitLab's Code Quality report."""

import hashlib
import json
import os
from collections import Counter
from pathlib import Path

from precision_lint.config.baseline import source_of
from precision_lint.report.base import Report, printable


def render(report: Report) -> str:
    """Return the whole output."""
    if top := os.environ.get("CI_PROJECT_DIR"):
        report = report._replace(folder=Path(top).resolve())
    seen: Counter[tuple[str, ...]] = Counter()
    issues = []
    for found in report.diagnostics:
        path, start = Path(report.name(found.path)).as_posix(), found.start
        # No row and no message, which may name one. GitLab shows equal fingerprints only once.
        key = path, found.code, source_of(found, report.documents)
        seen[key] += 1
        cell = "" if start.cell is None else f"Cell {start.cell}, line {start.row}: "
        issues.append(
            {
                "description": printable(f"{found.code}: {cell}{found.message}"),
                "check_name": found.name,
                "fingerprint": hashlib.sha256(json.dumps([*key, seen[key]]).encode()).hexdigest(),
                "severity": "major",
                "location": {"path": path, "lines": {"begin": report.file_row(found.path, start)}},
            }
        )
    return json.dumps(issues, indent=2) + "\n"
