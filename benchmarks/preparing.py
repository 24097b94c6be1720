"""The benchmark's corpus and tools, kept in the user's cache beside the verifier's environments."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from precision_lint.runtime import environments
from precision_lint.runtime.environments import Recipe

REPOSITORY = Path(__file__).resolve().parent.parent
SMALL, LARGE = "tf-models-official==2.3.0", "tf-models-official==2.16.0"
TORCH, DIFFUSERS = "timm==0.9.16", "diffusers==0.44.0"
BY_SIZE = ("rfdetr==1.2.1", "simpletransformers==0.70.1", TORCH, "monai==1.4.0")

_TOOLS = Recipe(
    "benchmark",
    (f"{sys.version_info.major}.{sys.version_info.minor}",),
    ("django-upgrade", "fixit", "mypy", "pip", "pylint", "ruff", "uv"),
    "PRECISION_LINT_BENCHMARK_PYTHON",
)
# It needs an older LibCST than precision-lint does.
_TORCHFIX = Recipe("torchfix", _TOOLS.pythons, ("torchfix",), "PRECISION_LINT_TORCHFIX_PYTHON")
_TF215 = Recipe(
    "tensorflow-2.15", ("3.11", "3.10"), ("tensorflow-cpu==2.15.1",), "PRECISION_LINT_TF215_PYTHON"
)


def tools() -> Path:
    """The scripts of an environment with the peers and this checkout, installed and compiled."""
    python = environments.interpreter(_TOOLS)
    with tempfile.TemporaryDirectory() as source:  # a stale build/ cannot leak into a copy
        for name in ("precision_lint", "rules", "codemods"):
            shutil.copytree(REPOSITORY / name, Path(source, name))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(REPOSITORY / name, source)
        install = [python, "-m", "uv", "pip", "install", "--quiet", "--python", python]
        options = ["--compile-bytecode", "--reinstall-package", "precision-lint"]
        subprocess.run([*install, *options, f"{source}[server]"], check=True)
    return python.parent


def apart(name: str) -> Path | None:
    """The script of a peer that has an environment of its own."""
    if not (recipe := {"tf_upgrade_v2": _TF215, "torchfix": _TORCHFIX}.get(name)):
        return None
    script = environments.interpreter(recipe).with_name(name)
    subprocess.run([script, "--help"], capture_output=True, check=True)  # compiles its imports
    return script


def release(requirement: str) -> Path:
    """A folder with the Python files of a release on PyPI."""
    folder = environments.cache_folder().parent / "corpus" / requirement.replace("==", "-")
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        download = [environments.interpreter(_TOOLS), "-m", "pip", "download", "--quiet"]
        options = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "-d", scratch]
        subprocess.run([*download, *options, requirement], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            names = [name for name in wheel.namelist() if name.endswith(".py")]
            if requirement == SMALL:  # tf_upgrade_v2 crashes on this file, so no tool gets it
                names = [name for name in names if Path(name).name != "mask_utils.py"]
            wheel.extractall(Path(scratch, "tree"), names)
        Path(scratch, "tree").rename(folder)
    return folder
