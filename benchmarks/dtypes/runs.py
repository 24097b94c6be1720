"""Runs cases on TensorFlow. Each result is kept on disk under a digest of all that it rests on."""

from __future__ import annotations

import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import libraries
from drivers import Case
from libraries import Library
from running import Outcome, TensorFlow

DRIVER = "driver.py"
_CHILD = Path(__file__).resolve().with_name("child")


def recording(case: Case) -> dict[str, Any]:
    """What `child/record.py` prints for the case, or its `error`."""
    folder, script = libraries.tree(case.library), case.script()

    def run(scratch: Path) -> Outcome:
        driver = libraries.write(scratch, {DRIVER: script}) / DRIVER
        server = _server(case.library.target)
        return server.run(_CHILD / "record.py", [str(driver), str(folder)])

    return _cached((_program("record.py"), _program("places.py"), folder.name, script), run)


def recorded(library: Library, cases: list[Case]) -> list[tuple[Case, dict[str, Any]]]:
    """The cases that run, with their recordings. The others are named on standard error."""
    found = []
    for number, case in enumerate(cases, 1):
        result = recording(case)
        if "error" in result:
            why = "" if library.unread else f" ({case.layer}): {result['error'][:300]}"
            print(f"{library.name}: case {number} does not run{why}", file=sys.stderr)
        else:
            found.append((case, result))
    return found


def project(case: Case, policy: str = "mixed_float16") -> dict[str, str]:
    """The driver, and the files of the library that it imports."""
    files = libraries.sources(case.library)
    return {DRIVER: case.script(policy), **{name: files[name] for name in recording(case)["files"]}}


def execution(files: dict[str, str], target: str) -> dict[str, Any]:
    """The `outputs` of a project, or its `error` and where it was `raised_at`."""

    def run(scratch: Path) -> Outcome:
        return _server(target).run(_CHILD / "execute.py", [str(libraries.write(scratch, files))])

    return _cached((_program("execute.py"), target, sorted(files.items())), run)


def _cached(key: tuple[object, ...], run: Callable[[Path], Outcome]) -> dict[str, Any]:
    file = libraries.CACHE / "results" / f"{libraries.digest(_environment(), key)}.json"
    if not file.exists():
        with tempfile.TemporaryDirectory() as scratch:
            outcome = run(Path(scratch).resolve())
        result = {"error": outcome.error} if outcome.error else outcome.result
        if result.get("error", "").startswith("ModuleNotFoundError"):
            return result  # which another dependency may cure
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(f".{os.getpid()}")
        partial.write_text(json.dumps(result))
        partial.replace(file)
    return json.loads(file.read_text())


@functools.cache
def _environment() -> list[str]:
    installed = libraries.python().parent.parent.glob("lib/*/site-packages/*.dist-info")
    names = sorted(each.name for each in installed)
    return [name for name in names if name.startswith(("keras-", "tensorflow", "tf_keras-"))]


@functools.cache
def _program(name: str) -> str:
    return (_CHILD / name).read_text()


@functools.cache
def _server(target: str) -> TensorFlow:
    return TensorFlow(
        libraries.python(),
        KERAS_BACKEND="tensorflow",
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
        PYTHONHASHSEED="0",
        PYTHONPATH=str(libraries.dependencies()),
        TF_NUM_INTEROP_THREADS="1",
        TF_NUM_INTRAOP_THREADS="1",
        TF_USE_LEGACY_KERAS="1" if target == "keras2" else "0",
    )
