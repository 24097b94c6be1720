"""What the commands that run a script in its own environment share: its framework and files."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from precision_lint.config import projects
from precision_lint.config.settings import Settings, Target
from precision_lint.config.table import ConfigError, Flags
from precision_lint.config.targets import Targets
from precision_lint.engine.registry import CATALOGUE
from precision_lint.runtime import environments, programs, recognising
from precision_lint.runtime.compare import endings
from precision_lint.runtime.diagnosis.examination import Examination, Examiner, OtherBackend
from precision_lint.runtime.programs import Program
from precision_lint.runtime.request import check_paths
from precision_lint.runtime.results import VerifyError
from precision_lint.runtime.runner import Options, Run, Runner
from precision_lint.source import writing
from precision_lint.source.document import Change, Document

_Seen = TypeVar("_Seen", Examination, Run)


class Subject(NamedTuple):
    program: Program
    settings: Settings
    baseline: Path | None


def subject(script: Path, args: tuple[str, ...], flags: Flags, html: Path | None) -> Subject:
    if script.is_dir():
        raise VerifyError(f"{script}: not a Python script")
    check_paths(script, [html])
    program = programs.in_project(script, args)
    errors: list[str] = []
    found = projects.grouped([program.script], [program.root], flags, CATALOGUE, errors)
    if not found:
        raise ConfigError(errors[0] if errors else f"{script}: the settings exclude it")
    settings, _, baseline = found[0]
    return Subject(program, settings, baseline)


def first_run(
    runner: Runner, subject: Subject, options: Options, run: Callable[[Examiner], _Seen]
) -> tuple[Examiner, _Seen]:
    """The first run also settles which Keras and back end the script takes."""
    program, settings, baseline = subject
    options = options._replace(device=environments.own_device())
    if own := recognising.running(program).target:
        return _on_own_target(runner, subject, options, run, own)
    options = options._replace(python=options.python or environments.checked("python3", "--python"))
    flavour = options.backend
    if flavour == "tensorflow":  # Unless a version is asked for, any will do.
        choice = Targets(settings).choose(program.script, program.read(program.script))
        legacy = choice.target == "keras2" and not choice.reason.startswith("nothing")
        legacy |= os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")
        flavour = settings.target or ("legacy" if legacy else "own")

    def examiner_for(flavour: str) -> Examiner:
        assert options.python is not None
        worker = runner.worker(options.python, flavour, options.device)
        target: Target = "keras3" if worker.runtime()["keras"].startswith("3") else "keras2"
        return Examiner(runner, worker, options, settings._replace(target=target), baseline)

    def installed() -> Examiner:
        """An environment without TensorFlow is for another back end."""
        try:
            return examiner_for(flavour)
        except VerifyError:
            for other in ("jax", "torch") if flavour in ("own", "keras3") else ():
                with contextlib.suppress(VerifyError):
                    return examiner_for(other)
            raise

    try:
        return (examiner := installed()), run(examiner)
    except OtherBackend as chosen:
        return (examiner := examiner_for(str(chosen))), run(examiner)


def _on_own_target(
    runner: Runner,
    subject: Subject,
    options: Options,
    run: Callable[[Examiner], _Seen],
    target: str,
) -> tuple[Examiner, _Seen]:
    """Unless an interpreter is named or `python3` has the framework, the verifier's is used."""
    try:
        python = options.python or environments.checked("python3", "--python")
        runner.worker(python, target, options.device).runtime()
    except VerifyError:
        if options.python:
            raise
        python = environments.interpreter(environments.OWN[target])
    worker, options = (
        runner.worker(python, target, options.device),
        options._replace(python=python),
    )
    examiner = Examiner(runner, worker, options, subject.settings, subject.baseline)
    seen = run(examiner)
    if endings.needs_real_cuda(seen.trace):
        examiner = examiner._replace(options=options._replace(offers_cuda=False))
        seen = run(examiner)
    return examiner, seen


def snapshot(program: Program) -> dict[Path, bytes]:
    return {path: program.read(path) for path in (program.script, *program.files())}


def changes(program: Program, before: dict[Path, bytes]) -> list[Change]:
    return [
        Change(Document(path, before.get(path) or path.read_bytes()), Document(path, data))
        for path, data in sorted(program.contents.items())
    ]


def write(changes: list[Change], root: Path) -> None:
    """The writer refuses a file that someone has changed since its snapshot."""
    if changes:
        with writing.locked(root, lambda: None):
            writing.recover(root)
            writing.write(changes, root)
