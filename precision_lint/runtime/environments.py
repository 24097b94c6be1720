"""Builds and caches the environment in which each side runs."""

import fcntl
import hashlib
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from precision_lint.runtime.results import VerifyError


class BuildError(VerifyError):
    """An environment could not be built."""


class Recipe(NamedTuple):
    name: str
    pythons: tuple[str, ...]
    requirements: tuple[str, ...]
    variable: str  # names a ready interpreter to use in its place
    needs_pip: bool = False


_CPU = (
    "tensorflow-cpu" if (sys.platform, platform.machine()) == ("linux", "x86_64") else "tensorflow"
)
_NEW = ("3.12", "3.11", "3.13", "3.10")
# Every requirement has an upper bound: the newest release that the tests have run on.
KERAS = ("keras>=3,<3.17", "numpy<2.6", "ml-dtypes<0.8", "h5py<3.17")
TF23 = Recipe(
    "tensorflow-2.3",
    ("3.8",),
    (f"{_CPU}==2.3.4", "protobuf<3.20", "numpy<1.19", "setuptools<76"),
    "PRECISION_LINT_TF23_PYTHON",
)
TF28 = Recipe(
    "tensorflow-2.8",
    ("3.10", "3.9", "3.8"),
    (f"{_CPU}==2.8.4", "protobuf<3.20", "numpy<1.24", "setuptools<85"),
    "PRECISION_LINT_TF28_PYTHON",
)
# tf-keras requires the `tensorflow` wheel of its own version.
CURRENT = Recipe(
    "tensorflow",
    _NEW,
    ("tensorflow>=2.16,<2.23", "tf-keras<2.23", "tensorboard<2.23", "protobuf<8", *KERAS),
    "PRECISION_LINT_TF_PYTHON",
)
# Keras imports `jax.experimental.sparse`, which needs SciPy, and neither of them requires it.
JAX = Recipe("jax", _NEW, ("jax<0.13", "scipy<1.19", *KERAS), "PRECISION_LINT_JAX_PYTHON")
# pip's configuration may lead to a build without CUDA, gigabytes smaller. uv does not read it.
TORCH = Recipe(
    "torch", ("3.11", *_NEW), ("torch==2.13.0", *KERAS), "PRECISION_LINT_TORCH_PYTHON", True
)
BACKENDS = {"tensorflow": CURRENT, "jax": JAX, "torch": TORCH}
OWN = {"pytorch": TORCH}
"""For each target on which the original runs too, its environment."""
_ACCELERATED = {
    (CURRENT, "gpu"): "tensorflow[and-cuda]",
    (JAX, "gpu"): "jax[cuda12]",
    (JAX, "tpu"): "jax[tpu]",
}

_PIN_FILES = ("*requirements*.txt", "requirements/*.txt", "setup.py", "setup.cfg", "pyproject.toml")
_PIN = r"""(?im)^[^#\n]*?(?<![\w-])tensorflow(?:[-_][cg]pu)?["']?\s*"""
_PIN += r"""(?:=\s*["'])?(?:[<>=~!]+\s*[\d.*]+\s*,\s*)*"""
_BEFORE_2_4 = r"""(?:(?:==?|~=?|<=)?\s*2\.[0-3](?!\d)|<\s*2\.[1-4](?:\.0)?(?![\d.]))"""


def legacy_recipes(root: Path) -> tuple[Recipe, Recipe]:
    """The old TensorFlows to try, the one that the project's pin points to first."""
    for pattern in (*_PIN_FILES, "Pipfile", "environment.y*ml"):
        for path in sorted(root.glob(pattern)):
            if path.is_file() and re.search(_PIN + _BEFORE_2_4, path.read_text(errors="replace")):
                return TF23, TF28
    return TF28, TF23


def for_device(recipe: Recipe, device: str) -> Recipe:
    if extra := _ACCELERATED.get((recipe, device)):
        name = f"{recipe.name}-{device}"
        return recipe._replace(name=name, requirements=(*recipe.requirements, extra))
    return recipe


def own_device() -> str:
    """`any` leaves the choice to the framework. Without a GPU, it need not start for each run."""
    drivers = "/dev/nvidiactl", "/dev/dxg", "/dev/kfd"  # NVIDIA's, WSL's and ROCm's
    return "any" if any(map(os.path.exists, drivers)) else "cpu"


def cache_folder() -> Path:
    if folder := os.environ.get("PRECISION_LINT_ENVIRONMENTS"):
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "precision-lint/envs")


def interpreter(recipe: Recipe, packages: Sequence[str] = ()) -> Path:
    """The Python of the recipe's environment, which is built on first use."""
    if given := os.environ.get(recipe.variable):
        return checked(given, recipe.variable)
    requirements = (*recipe.requirements, *sorted(packages))
    digest = hashlib.sha256("\n".join(requirements).encode()).hexdigest()[:10]
    folder = cache_folder() / f"{recipe.name}-{digest}"
    python, ready = folder / "bin/python", folder / "ready"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (ready.exists() and python.exists()):
                shutil.rmtree(folder, ignore_errors=True)
                _build(recipe, requirements, folder)
                ready.touch()
    except OSError as error:
        raise BuildError(f"{folder}: cannot build the environment: {error.strerror}") from None
    return python


def checked(python: str, origin: str) -> Path:
    """An interpreter that the user named. Its links lead out of a venv, so they stay."""
    found = shutil.which(python) or shutil.which(os.path.join(python, "bin/python"))
    if found is None:
        raise VerifyError(f"{origin}: {python} is not an executable")
    return Path(found).absolute()


def _uv() -> list[str]:
    if importlib.util.find_spec("uv"):
        return [sys.executable, "-m", "uv"]
    return [path] if (path := shutil.which("uv")) else []


def _build(recipe: Recipe, requirements: Sequence[str], folder: Path) -> None:
    base, uv, python = find_python(recipe.pythons), _uv(), str(folder / "bin/python")
    advice = f"install Python {' or '.join(recipe.pythons)}, or set {recipe.variable}"
    if uv and not (base and recipe.needs_pip):  # uv downloads a Python if none was found
        commands = [
            [*uv, "venv", "--no-project", "--python", str(base or recipe.pythons[0]), str(folder)],
            [
                *uv,
                "pip",
                "install",
                "--quiet",
                "--compile-bytecode",
                "--python",
                python,
                *requirements,
            ],
        ]
    elif base:
        commands = [
            [str(base), "-m", "venv", str(folder)],
            [python, "-m", "pip", "install", "--quiet", *requirements],
        ]
    else:
        raise BuildError(f"found no Python for {recipe.name}: {advice}")
    print(f"Building the {recipe.name} environment, once, in {folder}", file=sys.stderr, flush=True)
    for command in commands:
        if subprocess.run(command, cwd=folder.parent, stdout=2, check=False).returncode:
            shutil.rmtree(folder, ignore_errors=True)
            hint = "see the installer's output above" if base else advice
            raise BuildError(f"could not build the {recipe.name} environment: {hint}")


_VERSION = "import sys; print(sys.implementation.name, '%d.%d' % sys.version_info[:2])"


def find_python(versions: Sequence[str]) -> Path | None:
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
