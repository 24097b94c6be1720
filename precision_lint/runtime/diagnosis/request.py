"""Carries out `diagnose` for one script: its settings, its runs, its repairs and its baseline."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from precision_lint.config import projects
from precision_lint.config.settings import Target
from precision_lint.config.table import ConfigError, Flags
from precision_lint.config.targets import Targets
from precision_lint.engine.registry import CATALOGUE
from precision_lint.runtime import programs
from precision_lint.runtime.diagnosis.examination import Examination, Examiner, OtherBackend
from precision_lint.runtime.diagnosis.placing import Placed
from precision_lint.runtime.progress import Progress
from precision_lint.runtime.request import check_paths
from precision_lint.runtime.results import VerifyError
from precision_lint.runtime.runner import Options, Runner
from precision_lint.source import writing
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Change, Document


class Diagnosis(NamedTuple):
    examination: Examination
    diagnostics: list[Diagnostic]
    mended: list[str]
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
    if script.is_dir():
        raise VerifyError(f"{script}: not a Python script")
    check_paths(script, [html])
    program = programs.in_project(script, args)
    errors: list[str] = []
    found = projects.grouped([program.script], [program.root], flags, CATALOGUE, errors)
    if not found:
        raise ConfigError(errors[0] if errors else f"{script}: the settings exclude it")
    settings, _, known = found[0]
    flavour = options.backend
    if flavour == "tensorflow":  # Unless a version is asked for, any will do.
        choice = Targets(settings).choose(program.script, program.read(program.script))
        legacy = choice.target == "keras2" and not choice.reason.startswith("nothing")
        legacy |= os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")
        flavour = settings.target or ("legacy" if legacy else "own")
    # What has no GPU is spared starting the framework afresh for each run.
    options = options._replace(device="any" if os.path.exists("/dev/nvidiactl") else "cpu")
    with contextlib.closing(Runner(Progress())) as runner:

        def examiner_for(flavour: str) -> Examiner:
            assert options.python is not None
            worker = runner.worker(options.python, flavour, options.device)
            target: Target = "keras3" if worker.runtime()["keras"].startswith("3") else "keras2"
            return Examiner(runner, worker, options, settings._replace(target=target), known)

        def installed() -> Examiner:
            """An environment without TensorFlow is for another back end."""
            try:
                return examiner_for(flavour)
            except VerifyError:
                for other in ("jax", "torch") if flavour in ("own", "keras3") else ():
                    with contextlib.suppress(VerifyError):
                        return examiner_for(other)
                raise

        before = {path: program.read(path) for path in program.files()} if fix else {}
        mended: list[str] = []
        try:
            examination = (examiner := installed()).examine(program)
        except OtherBackend as chosen:
            examination = (examiner := examiner_for(str(chosen))).examine(program)
        if fix and examination.findings:
            from precision_lint.runtime.diagnosis.mending import Mender  # LibCST is slow to import.

            mender = Mender(examiner)
            examination, mended = mender.mend(examination), mender.kept
            _write(examination, before, settings.root)
    for unshown in examination.sources.unshown(examination.findings):
        place = f"{unshown.path}:{unshown.start.row}"
        examination.notes.append(
            f"the linter also finds {unshown.code} at {place}: {unshown.message}"
        )
    shown = [finding for finding in examination.findings if finding.wanted]
    diagnostics = [f.diagnostic if fix else _with_remedy(f, examination) for f in shown]
    diagnostics.sort(key=lambda found: (found.path, found.start[:2], found.code))
    blamed = {n for f in shown if f.fault.scene for n in f.fault.scene["layers"][:1]}
    return Diagnosis(examination, diagnostics, mended, blamed)


def _with_remedy(finding: Placed, examination: Examination) -> Diagnostic:
    from precision_lint.runtime.diagnosis.remedies import remedies

    remedy = next(remedies(finding, examination), None)
    return finding.diagnostic._replace(fix=remedy and remedy.suggestion())


def _write(examination: Examination, before: dict[Path, bytes], root: Path) -> None:
    """The writer refuses a file that someone has changed since the first run."""
    changes = [
        Change(Document(path, before.get(path) or path.read_bytes()), Document(path, data))
        for path, data in examination.program.changes
        if data is not None
    ]
    if changes:
        with writing.locked(root, lambda: None):
            writing.recover(root)
            writing.write(changes, root)
