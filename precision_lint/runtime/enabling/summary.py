"""An account of `enable`, worded for a terminal and as a page."""

import re
from collections.abc import Iterator
from html import escape
from itertools import accumulate

from precision_lint.report import concise, diff
from precision_lint.report.base import Report, counted
from precision_lint.runtime.enabling.account import Account
from precision_lint.runtime.enabling.convergence import Comparison
from precision_lint.runtime.report.chart import Series, chart, thinned
from precision_lint.runtime.report.page import details, document

_DIFF_CLASSES = {"+++ ": "file", "--- ": "file", "@@": "hunk", "+": "added", "-": "removed"}


def lines(account: Account, report: Report) -> Iterator[str]:
    for title, items in _sections(account, report).items():
        yield from ("", f"{title}:", *(f"  {item}" for item in items))
    yield from ("", conclusion(account))


def _sections(account: Account, report: Report) -> dict[str, list[str]]:
    proof, notes = account.proof, [*account.notes()]
    findings = [concise.headline(report._replace(colour=False), found) for found in account.left]
    if others := [report.name(path) for path in account.other_users]:
        more = f" and {len(others) - 5} more" * (len(others) > 5)
        notes.append(
            f"a changed file is also imported by {', '.join(others[:5])}{more}: not checked"
        )
    sections = {
        "Changes": [f"{report.name(path)}:{row}: {words}" for path, row, words in account.edits],
        "Measured": [f"{label}: {words}" for label, words in account.figures()],
        "Warning": [proof.raised] if proof and proof.raised else [],
        "Notes": notes,
        "Left for you": [*account.obstacles(), *findings],
    }
    return {title: items for title, items in sections.items() if items}


def conclusion(account: Account) -> str:
    policy, files = f"`{account.policy}`", counted(len(account.changes), "file")
    if account.obstacles():
        return f"{policy} is not enabled, and nothing was written."
    if account.already:
        where = account.already[1]
        return f"It already sets {policy}{where and ' at ' + where}, so nothing changes."
    if account.switch:
        return f"{account.switch}. Use that setting; nothing changes."
    if account.proof is None:
        return f"This patch sets {policy}. It is unproved: nothing was run."
    agreement = f"It runs under {policy} and agrees with float32"
    if account.proof.raised:
        agreement = f"Under {policy} it agrees with float32 until the script raises an error"
    if account.proof.skips:
        agreement += ", apart from the updates that were not compared"
    if account.proof.is_too_sensitive:
        agreement = f"It runs under {policy}, though single steps cannot be compared"
    sentences = [
        agreement,
        "It converges as float32 does" if account.converges else "",
        account.speed.verdict if account.speed else "Its speed was not measured",
        f"Enabled {policy} in {files}" if account.written else f"--fix changes {files}",
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def page(script: str, account: Account, report: Report) -> str:
    verdict = "different" if account.obstacles() else "equivalent"
    parts = [f'<p><strong class="{verdict}">{_prose(conclusion(account))}</strong></p>']
    for heading, items in _sections(account, report).items():
        parts += [f"<h2>{heading}</h2><ul>", *(f"<li>{_prose(item)}" for item in items), "</ul>"]
    if account.changes:
        patch = diff.render(report._replace(colour=False), account.changes)
        parts += [
            '<h2>Patch</h2><pre class="diff">',
            *map(_diff_line, patch.splitlines()),
            "</pre>",
        ]
    if account.convergence and account.convergence.comparisons:
        found = account.convergence.comparisons.items()
        charts = "".join(chart for label, each in found for chart in _charts(label, each))
        parts.append(f'<h2>Convergence</h2><div class="charts wide">{charts}</div>')
    if account.proof and account.proof.result:
        parts.append("<h2>Step by step, from the same weights and batches</h2>")
        parts += details(account.proof.result, ("float32", "patched"))
    return document(f"precision-lint enable {escape(script)}", "".join(parts))


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def _diff_line(line: str) -> str:
    kind = next((name for start, name in _DIFF_CLASSES.items() if line.startswith(start)), "kept")
    return f'<span class="{kind}">{escape(line)}\n</span>'


def _charts(label: str, comparison: Comparison) -> Iterator[str]:
    steps, (first, *others), patched = comparison.steps, comparison.float32, comparison.patched
    losses = [
        *(Series("float32, other seeds", "seed", thinned(c["losses"][:steps])) for c in others),
        Series("float32", "original", thinned(first["losses"][:steps])),
        Series("patched", "migrated", thinned(patched["losses"][:steps])),
    ]
    values = [value for each in losses for _, value in each.points if value is not None]
    is_steep = min(values) > 0 and max(values) > 30 * min(values)
    yield chart(f"Loss{label}", losses, (), 10 if is_steep else 0)
    counts = [float(count) for count in accumulate(map(int, patched["skipped"][:steps]))]
    yield chart(
        f"Steps skipped so far{label}", [Series("patched", "migrated", thinned(counts))], ()
    )
