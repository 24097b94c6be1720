"""Lints or migrates a temporary copy of a program's sources."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import get_args

from precision_lint.config import dependencies
from precision_lint.config.settings import Target
from precision_lint.runtime.cases import Goal
from precision_lint.runtime.programs import Program
from precision_lint.runtime.results import VerifyError
from precision_lint.runtime.runner import Options

_FIXED_BY = {"safe": " (--fix repairs this)", "unsafe": " (--unsafe-fixes repairs this)"}


def migrate(
    program: Program, target: Goal, options: Options, stopped: threading.Event
) -> tuple[Program, list[str]]:
    """The program after `--fix`, and the migration findings that remain in it."""
    with _copied(program) as (copy, files):
        flags = ["--fix", *_target(target), *options.fix_flags, str(copy)]
        findings = _lint(copy, program.root, flags, options.timeout, stopped)
        fixed = {path: copied.read_bytes() for path, copied in files.items()}
    changes = tuple((path, data) for path, data in fixed.items() if data != program.read(path))
    return program._replace(changes=changes), findings


def remaining(
    program: Program,
    used: Collection[Path],
    target: Goal,
    timeout: float,
    stopped: threading.Event,
) -> list[str]:
    """The migration findings in these files of a program that a person has migrated."""
    with _copied(program) as (copy, files):
        paths = [str(files[path]) for path in used if path in files]
        flags = [*_target(target), "--select", "PRC1", *paths]
        return _lint(copy, program.root, flags, timeout, stopped) if paths else []


def _target(target: Goal) -> list[str]:
    return ["--target", target] if target in get_args(Target) else []


@contextlib.contextmanager
def _copied(program: Program) -> Iterator[tuple[Path, dict[Path, Path]]]:
    with tempfile.TemporaryDirectory(prefix="precision-lint-") as name:
        copy = Path(name).resolve()
        (copy / "pyproject.toml").touch()  # marks the root, unless the project's own replaces it
        sources = {*program.files("pyproject.toml", ".gitignore"), *_requirements(program.root)}
        files = {path: copy / path.relative_to(program.root) for path in sources}
        for path, copied in files.items():
            copied.parent.mkdir(parents=True, exist_ok=True)
            copied.write_bytes(program.read(path))
        yield copy, files


def _requirements(root: Path) -> list[Path]:
    """They say which versions of a framework a fix must keep working on."""
    found = dependencies.files(root)
    return [path for path in found if path.is_relative_to(root) and path.is_file()]


def _lint(
    copy: Path, root: Path, flags: list[str], timeout: float, stopped: threading.Event
) -> list[str]:
    # The copy is not the working folder: a module in it could shadow one that the linter imports.
    command = [sys.executable, "-m", "precision_lint", "--no-cache", "--output-format", "json"]
    command += flags
    with tempfile.TemporaryDirectory(prefix="precision-lint-") as empty:
        done = _run(command, empty, timeout, stopped)
        if done is None:
            raise VerifyError(
                f"{root}: the migration took over {timeout:g} seconds; raise --timeout"
            )
        if done.returncode not in (0, 1) or not done.stdout.startswith("["):
            cause = done.stderr.strip().replace(str(copy), str(root))[-1000:]
            raise VerifyError(f"{root}: the migration failed: {cause}")
        return [
            f"{os.path.relpath(Path(empty, finding['filename']).resolve(), copy)}:"
            f"{finding['location']['row']}: {finding['code']} {finding['message']}"
            + (_FIXED_BY[finding["fix"]["applicability"]] if finding["fix"] else "")
            for finding in json.loads(done.stdout)
            if (finding["code"] or "").startswith("PRC1")
        ]


def _run(
    command: list[str], cwd: str, timeout: float, stopped: threading.Event
) -> subprocess.CompletedProcess[str] | None:
    """None if time ran out or the verifier was stopped. The linter's workers end with it."""
    deadline, pipe = time.monotonic() + timeout, subprocess.PIPE
    with subprocess.Popen(
        command, cwd=cwd, stdout=pipe, stderr=pipe, text=True, start_new_session=True
    ) as process:
        try:
            while time.monotonic() < deadline and not stopped.is_set():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=0.2)
                    return subprocess.CompletedProcess(command, process.returncode, output, errors)
            return None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
