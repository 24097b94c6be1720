"""Carries out `diagnose` for one script: its settings, its runs, its repairs and its baseline."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from precision_lint.config.table import Flags
from precision_lint.runtime.diagnosis import preparing
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.diagnosis.placing import Placed
from precision_lint.runtime.progress import Progress
from precision_lint.runtime.runner import Options, Runner
from precision_lint.source.diagnostics import Diagnostic


class Diagnosis(NamedTuple):
    examination: Examination
    diagnostics: list[Diagnostic]
    applied: list[str]
    blamed: set[int]
    """The layers that the findings are in."""


def carry_out(
    script: Path,
    args: tuple[str, ...],
    flags: Flags,
    options: Options,
    fix: bool,
    html: Path | None,
) -> Diagnosis:
    subject = preparing.subject(script, args, flags, html)
    before = preparing.snapshot(subject.program) if fix else {}
    applied: list[str] = []
    with contextlib.closing(Runner(Progress())) as runner:
        examiner, examination = preparing.first_run(
            runner, subject, options, lambda examiner: examiner.examine(subject.program)
        )
        if fix and examination.findings:
            from precision_lint.runtime.diagnosis.repairer import (
                Repairer,
            )  # LibCST is slow to import.

            repairer = Repairer(examiner)
            examination = repairer.repair(examination)
            applied = [f"{m.document.path}:{m.row}: {m.code}: {m.summary}" for m in repairer.kept]
            preparing.write(preparing.changes(examination.program, before), subject.settings.root)
    for unshown in examination.sources.unshown(examination.findings):
        place = f"{unshown.path}:{unshown.start.row}"
        examination.notes.append(
            f"the linter also finds {unshown.code} at {place}: {unshown.message}"
        )
    shown = [finding for finding in examination.findings if finding.wanted]
    diagnostics = [f.diagnostic if fix else _with_remedy(f, examination) for f in shown]
    diagnostics.sort(key=lambda found: (found.path, found.start[:2], found.code))
    blamed = {n for f in shown if f.fault.scene for n in f.fault.scene["layers"][:1]}
    return Diagnosis(examination, diagnostics, applied, blamed)


def _with_remedy(finding: Placed, examination: Examination) -> Diagnostic:
    from precision_lint.runtime.diagnosis.remedies import remedies

    remedy = next(remedies(finding, examination), None)
    return finding.diagnostic._replace(fix=remedy and remedy.suggestion())
