"""Tells which frameworks a project requires or has installed, without running anything."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import filter as matching
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from precision_lint.config.launchers import ON, VARIABLE
from precision_lint.config.settings import Target
from precision_lint.config.version_evidence import Choice
from precision_lint.source.encoding import lenient_text
from precision_lint.source.errors import SourceError

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

Verdicts = dict[str, tuple[Target | None, str]]
"""For each package, the one target that a file allows, if there is one, and what it says."""
MALFORMED = "malformed"
"""Stands for a package in the verdicts of a file that cannot be parsed, with the cause."""

_FILES = (
    *("requirements.txt", "pyproject.toml", "setup.cfg", "setup.py", "Pipfile", "pixi.toml"),
    *("environment.y*ml", "*requirements*.txt", "requirements*.in", "requirements/*.txt"),
    *("constraints.txt", "uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "pylock.*.toml"),
    *("Pipfile.lock", "pixi.lock", "*conda-lock.y*ml", "conda-*.lock"),
    *("*environment*.y*ml", "env.y*ml", "conda*.y*ml"),
)
_TENSORFLOW = r"tensorflow(?:-(?:cpu|gpu|macos|intel|aarch64|rocm|base))?"
# Keras 2 is numbered like TensorFlow. A version before 2.9 is where code comes from, not a target.
_KERAS_2 = tuple(f"2.{minor}" for minor in range(9, 16))
_NEWER_KERAS = tuple(f"3.{minor}" for minor in range(40))
_NEWER_TENSORFLOW = tuple(f"2.{minor}" for minor in range(16, 50))
_TENSORFLOWS = tuple(f"2.{minor}" for minor in range(50))
_TENSORFLOWS_KEY = "tensorflow releases"
_TORCH_NAMES = ("torch", "pytorch", "pytorch-cpu", "pytorch-gpu")
_TORCHES = (*(f"1.{minor}" for minor in range(14)), *(f"2.{minor}" for minor in range(40)))


def files(root: Path) -> list[Path]:
    """The files that may hold a project's requirements, in the order in which they decide."""
    paths = [*root.glob("*"), *root.glob("requirements/*")]
    names = sorted(path.relative_to(root).as_posix() for path in paths)
    found = (n for glob in _FILES for n in matching(names, glob) if n.count("/") == glob.count("/"))
    return [root / name for name in dict.fromkeys(found) if os.path.isfile(root / name)]


def verdicts(path: Path, data: bytes) -> Verdicts:
    """What one file requires of Keras, TensorFlow, tf-keras and PyTorch."""
    text = lenient_text(data)  # `pip freeze >` writes UTF-16 in PowerShell.
    if not re.search("(?i)keras|tensorflow|torch", text):
        return {}

    from precision_lint.config.manifests import requirements

    try:
        pairs = requirements(path.name, text)
    except SourceError as error:
        return {MALFORMED: (None, error.message)}
    allowed: dict[str, set[Target]] = {}
    spelling: dict[str, str] = {}
    for name, versions in pairs:
        if package := _package(name):
            versions = _without_build(versions)
            newer = _NEWER_KERAS if package == "keras" else _NEWER_TENSORFLOW
            allowed.setdefault(package, set()).update(_targets(versions, newer))
            if versions or package not in spelling:
                spelling[package] = name.lower() + "==" * versions[:1].isdigit() + versions
    found: Verdicts = {
        package: (targets.pop() if len(targets) == 1 else None, spelling[package])
        for package, targets in allowed.items()
    }
    torches = [v for name, v in pairs if name.lower() in _TORCH_NAMES]
    if torches:
        floors = [next(iter(_allowed(_without_build(each), _TORCHES)), "") for each in torches]
        found["torch"] = None, min(floors, key=_TORCHES.index) if all(floors) else ""
    ours = [_without_build(v) for name, v in pairs if _package(name)]
    if ours:
        minors = {minor for each in ours for minor in _allowed(each or ">=2", _TENSORFLOWS)}
        minors |= {_TENSORFLOWS[-1] for each in ours if _allowed(each, _NEWER_KERAS)}
        found[_TENSORFLOWS_KEY] = None, " ".join(sorted(minors))
    return found


def lowest_torch(found: Mapping[str, Verdicts]) -> tuple[str, str] | None:
    """The oldest PyTorch that any file allows, and that file. None if some file allows any.

    An extra, a marker or another file may narrow the versions for some users, but not for all.
    """
    floors = [
        (verdicts["torch"][1], name) for name, verdicts in found.items() if "torch" in verdicts
    ]
    if not all(version for version, _ in floors):
        return None
    return min(floors, key=lambda floor: _TORCHES.index(floor[0]), default=None)


def tensorflows(found: Mapping[str, Verdicts]) -> set[tuple[int, ...]]:
    """The releases of TensorFlow that any file allows. Keras 3 counts as the newest."""
    lists = (verdicts.get(_TENSORFLOWS_KEY, (None, ""))[1] for verdicts in found.values())
    return {tuple(map(int, minor.split("."))) for minors in lists for minor in minors.split()}


def required(found: Mapping[str, Verdicts]) -> Choice | None:
    """The target that the first decisive file allows.

    tf-keras leaves `tf.keras` as it is. But from 2.16 on, it needs the TensorFlow of its number.
    """
    order = [(name, package) for name in found for package in ("keras", "tensorflow")]
    for name, package in order + [(name, "tf-keras") for name in found]:
        target, requirement = found[name].get(package, (None, ""))
        if target and (package, target) != ("tf-keras", "keras2"):
            return Choice(target, f"{name} requires {requirement}")
    return None


def _package(name: str) -> str | None:
    name = name.lower().replace("_", "-")
    if name in ("keras", "tf-keras"):
        return name
    return "tensorflow" if re.fullmatch(_TENSORFLOW, name) else None


def _without_build(versions: str) -> str:
    """Drop white space, and Conda's build string, which follows a space or a second `=`."""
    versions = re.sub(r"(?<=[\w*])(?:=|\s+(?=[\w*])).*", "", versions.strip())
    versions = re.sub(r"(?<=\d)\s+(?=[<>!])", ",", re.sub(r"\+[\w.]+", "", versions))  # Poetry
    return re.sub(r"\s", "", versions).strip(",").lstrip("*")


def _targets(versions: str, newer: tuple[str, ...]) -> Iterator[Target]:
    series: dict[Target, tuple[str, ...]] = {"keras2": _KERAS_2, "keras3": newer}
    return (t for t, minors in series.items() if any(_allows(versions, m) for m in minors))


def _allowed(versions: str, minors: tuple[str, ...]) -> list[str]:
    return [minor for minor in minors if _allows(versions, minor)]


def _allows(versions: str, minor: str) -> bool:
    return any(f"{minor}.{patch}" in each for each in _specifiers(versions) for patch in range(6))


@cache
def _specifiers(versions: str) -> list[SpecifierSet]:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    found: list[SpecifierSet] = []
    for option in filter(None, versions.split("|")):
        option = re.sub(r"\^(\d+)([\w.]*)", r">=\1\2,==\1.*", option)  # Poetry
        option = re.sub(r"^~(\d+)$", r"==\1.*", option)
        option = re.sub(r"~(\d+\.\d+)([\w.]*)", r">=\1\2,==\1.*", option)
        option = re.sub(r"^={0,3}(\d+(?:\.\d+){0,2})[\w.*+]*$", r"==\1.*", option)  # and Conda
        with suppress(InvalidSpecifier):
            found.append(SpecifierSet(re.sub(r"([<>]=?[\d.]+?)\.?\*", r"\1", option)))
    return found


def installed(root: Path) -> tuple[Choice | None, bool]:
    """The target of the project's environment, or else the active one, and if it has tf-keras."""
    active = [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), sys.prefix]
    for prefix in (root / ".venv", root / "venv", root / "env", *map(Path, filter(None, active))):
        versions = _versions(prefix)
        legacy = "tf-keras" in versions
        if legacy and os.environ.get(VARIABLE) in ON:
            return Choice("keras2", f"{prefix} has tf-keras, and {VARIABLE} is set"), True
        for package, first_of_keras_3 in (("tensorflow", (2, 16)), ("keras", (3, 0))):
            if version := versions.get(package):
                target: Target = "keras3" if version >= first_of_keras_3 else "keras2"
                choice = Choice(target, f"{prefix} has {package} {version[0]}.{version[1]}")
                return (choice if version >= (2, 9) else None), legacy
    return None, False


def _versions(prefix: Path) -> dict[str, tuple[int, int]]:
    versions = {}
    for folder in (*prefix.glob("lib/python*/site-packages"), prefix / "Lib" / "site-packages"):
        for entry in folder.glob("*.dist-info"):
            name, _, version = entry.name.partition("-")
            if (package := _package(name)) and (number := re.match(r"(\d+)\.(\d+)", version)):
                versions[package] = (int(number[1]), int(number[2]))
    return versions
