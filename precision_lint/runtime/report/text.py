"""The report for a terminal."""

import collections
import textwrap
from collections.abc import Sequence

from precision_lint.report.base import counted
from precision_lint.runtime.compare.evidence import number
from precision_lint.runtime.recorder.schema import Runtime
from precision_lint.runtime.results import Difference, Result, StepSummary, Verdict

VERDICTS: dict[Verdict, str] = {
    "equivalent": "equivalent",
    "different": "different",
    "inconclusive": "could not tell",
}


def runtime(found: Runtime) -> str:
    keras = found["keras"] and f"Keras {found['keras']}, "
    return f"{found['framework']}, {keras}Python {found['python']}"


def place(difference: Difference) -> str:
    parts = [f"step {difference.step}" if difference.step else "", difference.layer]
    return ", ".join(filter(None, parts))


def event(step: StepSummary) -> str:
    skipped = {
        (True, True): "skipped",
        (True, False): "skipped by the original only",
        (False, True): "skipped by the migrated run only",
    }.get(step.skipped, "applied" if step.injected else "")
    return f"non-finite gradient injected: {skipped}" if step.injected else skipped


def extent(result: Result) -> str:
    counts = {
        "training step": len(result.steps),
        "model call": result.calls,
        "layer": result.layers,
    }
    return ", ".join(f"{n} {noun}{'s' * (n != 1)}" for noun, n in counts.items())


def grounds(result: Result) -> dict[str, str]:
    """What the verdict rests on, by label."""
    if result.evidence is None:
        return {}
    policies, changed, missed, cuts = result.evidence
    old, new = (
        ", ".join(f"{name} in {counted(n, 'layer')}" for name, n in side.items()) or "no layer"
        for side in policies
    )
    lines = {"policies": old if old == new else f"{old}; then {new}"}
    if changed:
        places = ", ".join(missed[:5]) + f" and {len(missed) - 5} more" * (len(missed) > 5)
        lines["changes"] = f"{changed - len(missed)} of {counted(changed, 'changed statement')} ran"
        lines["changes"] += f"; not {places}" * bool(missed)
    return lines | {"cut short": "; ".join(cuts) or "nothing"}


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _difference(difference: Difference) -> list[str]:
    where = f" at {place(difference)}" if place(difference) else ""
    return [
        f"{difference.cause}{where}: {difference.message}",
        f"  original: {difference.original}",
        f"  migrated: {difference.migrated}",
        *[f"  see: {difference.where}"] * bool(difference.where),
        *[f"  likely repair: {difference.repair}"] * bool(difference.repair),
    ]


def _steps(result: Result) -> list[str]:
    rows: list[Sequence[str]] = [("optimizer", "step", "loss", "migrated", "scale", "migrated", "")]
    for step in result.steps:
        values = map(number, (*step.loss, *step.scale))
        rows.append((step.optimizer, str(step.step), *values, event(step)))
    return _table(rows) if result.steps else []


def _errors(result: Result) -> list[str]:
    rows = [
        (name, f"{error.value:.1e}", f"{error.tolerance:.1e}")
        for name, error in result.largest_errors().items()
    ]
    return _table([("", "largest error", "tolerance"), *rows]) if rows else []


def single(result: Result) -> str:
    head = [f"{result.case} ({result.target}): {VERDICTS[result.verdict]}"]
    if result.original:
        head.append(f"  original: {runtime(result.original)}")
    if result.migrated:
        head.append(f"  migrated: {runtime(result.migrated)}, on {result.device.upper()}")
    if result.calls or result.steps:
        head.append(f"  compared: {extent(result)}")
    head += [f"  {label}: {words}" for label, words in grounds(result).items()]
    sections = [head, [result.reason] if result.reason else []]
    if result.differences:
        first, *later = map(_difference, result.differences)
        sections.append(["First difference: " + first[0], *first[1:]])
        sections.append([("Also: " if n == 0 else "") + x for d in later for n, x in enumerate(d)])
    sections += [_steps(result), _errors(result)]
    sections.append([f"{note.level}: {note.name}: {note.message}" for note in result.notes])
    if result.findings:
        sections.append(["Left for you to migrate:", *(f"  {f}" for f in result.findings)])
    if result.log:
        sections.append(["The script's last output:", textwrap.indent(result.log, "  ")])
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def detail(result: Result) -> str:
    """One line that says why the verdict is what it is."""
    left = f" [{len(result.findings)} left to migrate]" if result.findings else ""
    if result.differences:
        first = result.differences[0]
        where = f" at {place(first)}" if place(first) else ""
        return f"{first.cause}{where}: {first.original} -> {first.migrated}{left}"
    names = dict.fromkeys(note.name for note in result.notes if note.level != "note")
    return (result.reason.partition("\n")[0] or ", ".join(names)) + left


def tally(results: Sequence[Result]) -> str:
    counts = collections.Counter(result.verdict for result in results)
    return ", ".join(f"{counts[key]} {word}" for key, word in VERDICTS.items())


def table(results: Sequence[Result]) -> str:
    rows = [(r.case, r.target, VERDICTS[r.verdict], detail(r)) for r in results]
    return "\n".join([*_table([("case", "target", "verdict", ""), *rows]), "", tally(results)])
