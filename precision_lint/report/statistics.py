"""How often each rule was broken, most frequent first."""

import json
from collections import Counter

from precision_lint.report.base import BOLD, CYAN, RED, Report


def render(report: Report, *, as_json: bool) -> str:
    """Return a table, or a JSON list."""
    counts = Counter((found.code, found.name) for found in report.diagnostics)
    fixable = Counter(
        found.code
        for found in report.diagnostics
        if found.fix and found.fix.applicability == "safe"
    )
    rows = sorted(counts.items(), key=lambda row: (-row[1], row[0]))
    if as_json:
        entries = [
            {"code": code, "name": name, "count": count, "fixable": fixable[code]}
            for (code, name), count in rows
        ]
        return json.dumps(entries, indent=2) + "\n"
    width = len(str(max(counts.values(), default=0)))
    return "".join(
        f"{report.paint(f'{count:>{width}}', BOLD)}  {report.paint(code, RED)}  "
        f"{report.paint('[*]', CYAN) if fixable[code] else '[ ]'} {name}\n"
        for (code, name), count in rows
    )
