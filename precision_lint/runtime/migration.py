"""Migrates a temporary copy of a program's sources."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from precision_lint.config.settings import Target
from precision_lint.runtime.programs import Program
from precision_lint.runtime.results import VerifyError
from precision_lint.runtime.runner import Options
from precision_lint.runtime.scratch import is_environment


def migrate(
    program: Program, target: Target, options: Options, stopped: threading.Event
) -> tuple[Program, list[str]]:
    """The program after `--fix`, and the migration findings that remain in it."""
    sources = {path: path.read_bytes() for path in _sources(program.root)}
    with tempfile.TemporaryDirectory(prefix="precision-lint-") as name:
        copy = Path(name).resolve()
        (copy / "pyproject.toml").touch()  # marks the root, unless the project's own replaces it
        for path, content in sources.items():
            copied = copy / path.relative_to(program.root)
            copied.parent.mkdir(parents=True, exist_ok=True)
            copied.write_bytes(content)
        findings = _fix(
            copy, program.root, ["--target", target, *options.fix_flags], options.timeout, stopped
        )
        fixed = {path: (copy / path.relative_to(program.root)).read_bytes() for path in sources}
    changes = tuple((path, content) for path, content in fixed.items() if content != sources[path])
    return program._replace(changes=changes), findings


def _sources(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [f for f in folders if not (f[0] == "." or is_environment(Path(folder, f)))]
        for path in (Path(folder, name) for name in files):
            wanted = path.suffix == ".py" or path.name in ("pyproject.toml", ".gitignore")
            if wanted and path.is_file() and os.access(path, os.R_OK):
                yield path


def _fix(
    copy: Path, root: Path, flags: list[str], timeout: float, stopped: threading.Event
) -> list[str]:
    # The copy is not the working folder: a module in it could shadow one that the linter imports.
    command = [sys.executable, "-m", "precision_lint", "--no-cache", "--fix", *flags]
    command += ["--output-format", "json", str(copy)]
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
            + (" (--unsafe-fixes mends this)" if finding["fix"] else "")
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
