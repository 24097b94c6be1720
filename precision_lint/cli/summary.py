"""The closing lines of a run: the target, what was fixed, and what remains."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from precision_lint.cli.session import Session
from precision_lint.config.targets import NEEDS
from precision_lint.engine.outcome import Coverage
from precision_lint.report.base import counted


def shortened(message: str) -> str:
    """Show the paths in a message relative to the working folder."""
    return re.sub(r"(?<!\S)" + re.escape(os.path.join(os.getcwd(), "")), "", message)


def lines(session: Session) -> Iterator[str]:
    """Yield the summary."""
    if not session.checked:
        if not session.errors:
            yield "No files to check."
        return
    for (target, reason), count in session.choices.most_common():
        share = f" for {counted(count, 'file')}" if len(session.choices) > 1 else ""
        yield shortened(f"Target {target}{share}, because {reason}.")
    for floor in dict.fromkeys(session.min_versions):
        if floor:
            yield f"PyTorch {floor.version} or later, because {floor.reason}."
        elif any(found.code == "PRC140" for found in session.diagnostics):
            yield "No lowest PyTorch is named, so its migration is unsafe. Add --torch-version."

    yield from map(shortened, _coverage(session.coverage))
    if session.changes:
        would, did = ("suppress", "Suppressed") if session.add_noqa else ("fix", "Fixed")
        verb = f"Would {would}" if session.mode == "diff" else did
        files = counted(len(session.changes), "file")
        yield f"{verb} {counted(session.fixed, 'finding')} in {files}."
        for target in sorted(session.fixed_for):
            which = f"Code fixed for {target}" if len(session.fixed_for) > 1 else "The fixed code"
            yield f"{which} needs {NEEDS[target]}."
    if session.baselined or (session.write_baseline and not session.errors):
        verb = "now records" if session.write_baseline else "hides"
        yield f"The baseline {verb} {counted(session.baselined, 'finding')}."
    if gone := session.unmatched.total():
        path, code = min(session.unmatched)
        yield shortened(
            f"The baseline records {counted(gone, 'finding')} that no longer "
            f"{'occurs:' if gone == 1 else 'occur, such as'} {code} in {path}. "
            "To update it, add --write-baseline."
        )
    if session.diagnostics:
        yield _remaining(session)
    elif not session.errors and not session.write_baseline:
        other = "other " if session.changes or session.baselined else ""
        yield f"No {other}findings in {counted(session.checked, 'file')}."


def _coverage(coverage: Coverage) -> Iterator[str]:
    """Say what the dtype pass checked, so that "No findings" is not read as more than it is."""
    if coverage.modes and coverage.layers:
        line = (
            f"Checked {coverage.checked} of {counted(coverage.layers, 'layer')} "
            f"under {_listed(sorted(coverage.modes))}"
        )
        if coverage.tensors:
            share = 100 * coverage.known // coverage.tensors
            line += f", and knew the dtype of {share}% of their tensors"
        yield line + (
            f"; {coverage.over_limit} reached the work limit." if coverage.over_limit else "."
        )
    elif coverage.modes:
        yield f"Checked the code under {_listed(sorted(coverage.modes))}."
    if coverage.unreached:
        (path, layer), policy = min(coverage.unreached.items())
        layers = _and_others(f"`{layer}` in {path}", len(coverage.unreached) - 1, "other layer")
        advice = f" To assume a mode, add --assume-policy {policy}." if policy else ""
        yield f"Not checked, for lack of a half-precision mode: {layers}.{advice}"
    for name in sorted(set(coverage.unread.values())):
        paths = [path for path, used in coverage.unread.items() if used == name]
        files = _and_others(str(min(paths)), len(paths) - 1, "other file")
        yield (
            f"JAX code is not checked, as in {files}."
            if name == "JAX"
            else f"The precision that {name} sets is not known, as in {files}."
        )
    if coverage.limits:
        places = counted(len(coverage.limits), "place")
        yield f"The analysis stopped short in {places}, the first at {min(coverage.limits)}."


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _and_others(first: str, others: int, noun: str) -> str:
    return f"{first} and {counted(others, noun)}" if others else first


def _remaining(session: Session) -> str:
    count = len(session.diagnostics)
    files = counted(len({found.path for found in session.diagnostics}), "file")
    if session.mode == "diff":
        head = f"{counted(count, 'finding')} would remain in {files}"
    elif session.changes:
        head = f"{counted(count, 'finding')} {'remains' if count == 1 else 'remain'} in {files}"
    else:
        head = f"Found {counted(count, 'finding')} in {files}"
    fixes: Counter[str] = Counter(
        found.fix.applicability for found in session.diagnostics if found.fix
    )
    offers = [
        f"{fixes[kind]} fixable with {flags}"
        for kind, flags in (("safe", "--fix"), ("unsafe", "--fix --unsafe-fixes"))
        if fixes[kind]
    ]
    return f"{head}: {', '.join(offers)}." if offers else f"{head}."
