"""Finds an installed Python of a given version."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

_VERSION = "import sys; print(sys.implementation.name, '%d.%d' % sys.version_info[:2])"


def find(versions: Sequence[str]) -> Path | None:
    """A working CPython of the earliest listed version that has one."""
    for version in versions:
        for candidate in _candidates(f"python{version}"):
            if _reports(candidate, version):
                return candidate
    return None


def _candidates(name: str) -> Iterator[Path]:
    home, env = Path.home(), os.environ
    data = Path(env.get("XDG_DATA_HOME") or home / ".local/share")
    collections = [
        Path(env.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python"),
        Path(env.get("PYENV_ROOT") or home / ".pyenv") / "versions",
        home / ".conda/envs",
    ]
    conda = [home / base for base in ("miniconda3", "anaconda3", "miniforge3", "micromamba")]
    conda += [Path(env[key]) for key in ("CONDA_PREFIX", "MAMBA_ROOT_PREFIX") if env.get(key)]
    conda += [Path(env["CONDA_EXE"]).parent.parent] if env.get("CONDA_EXE") else []
    for folder in (*os.get_exec_path(), os.path.dirname(sys.executable)):
        if Path(folder).name != "shims":  # a pyenv shim exists even where its version is not active
            yield Path(folder, name)
    for collection in (*collections, *(base / "envs" for base in conda)):
        yield from sorted(collection.glob(f"*/bin/{name}"), reverse=True)
    yield from (base / "bin" / name for base in conda)


def _reports(python: Path, version: str) -> bool:
    if not os.access(python, os.X_OK):
        return False
    try:
        done = subprocess.run([python, "-I", "-c", _VERSION], capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.stdout.split() == [b"cpython", version.encode()]
