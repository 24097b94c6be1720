"""Words an account, for a terminal and as a page."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from precision_lint.report import concise, diff
from precision_lint.report.base import Report, counted
from precision_lint.runtime.diagnosis import faults
from precision_lint.runtime.enabling.account import Account
from precision_lint.runtime.report import page


def lines(account: Account, report: Report) -> Iterator[str]:
    for title, items in _sections(account, report).items():
        yield from ("", f"{title}:", *(f"  {item}" for item in items))
    yield from ("", conclusion(account))


def html(title: str, account: Account, report: Report) -> str:
    parts = [f"<h2>{escape(title)}</h2><p><strong>{escape(conclusion(account))}</strong></p>"]
    for heading, items in _sections(account, report).items():
        parts += [f"<h3>{heading}</h3><ul>", *(f"<li>{escape(item)}" for item in items), "</ul>"]
    if account.changes:
        patch = diff.render(report._replace(colour=False), account.changes)
        parts.append(f"<h3>Patch</h3><pre>{escape(patch)}</pre>")
    if account.proof and account.proof.result:
        parts += page.section(account.proof.result)
    return page.document("precision-lint enable", "".join(parts))


def _sections(account: Account, report: Report) -> dict[str, list[str]]:
    proof, changes = account.proof, []
    for each in account.patch.placed_reasons():
        why = f"{each.code} {each.message}" if each.code else f"{each.summary}: {each.message}"
        place = f"{report.name(each.document.path)}:{each.row}"
        changes.append("; ".join((f"{place}: {why}", *each.risks)))
    findings = [concise.headline(report._replace(colour=False), found) for found in account.left]
    notes = [*proof.notes()] if proof else []
    if others := [report.name(path) for path in account.other_users]:
        more = f" and {len(others) - 5} more" * (len(others) > 5)
        notes.append(
            f"a changed file is also imported by {', '.join(others[:5])}{more}: not checked"
        )
    out_of_range = (faults.NON_FINITE, faults.COLLAPSE)
    if account.policy == "mixed_float16" and any(x.code in out_of_range for x in account.left):
        notes.append("bfloat16 has the range of float32: try --policy mixed_bfloat16")
    sections = {
        "Changes": list(dict.fromkeys(changes)),
        "Measured": [f"{label}: {words}" for label, words in proof.figures()] if proof else [],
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
        return f"It already computes under {policy}, so nothing changes."
    if account.proof is None:
        return f"This patch sets {policy}. It is unproved: nothing was run."
    agreement = f"It runs under {policy} and agrees with float32"
    if account.proof.raised:
        agreement = f"Under {policy} it agrees with float32 until the script raises an error"
    if account.proof.skips:
        agreement += ", apart from the updates that were not compared"
    outcome = f"Enabled {policy} in {files}" if account.written else f"--fix changes {files}"
    return f"{agreement}. {outcome}."
