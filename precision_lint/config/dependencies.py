"""Reads which Keras a project requires or has installed, without importing or running anything."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from precision_lint.config.settings import Target

_FILES = (
    *("requirements.txt", "pyproject.toml", "setup.cfg", "setup.py", "Pipfile"),
    *("environment.y*ml", "*requirements*.txt", "requirements*.in", "requirements/*.txt"),
    *("constraints.txt", "uv.lock", "poetry.lock", "pdm.lock"),
)
_PACKAGE = (
    r"(?P<name>tf[-_]keras|keras|tensorflow(?:[-_](?:cpu|gpu|macos|intel|aarch64|rocm))?)(?![-\w.])"
)
_SPECIFIERS = r"(?:[ \t]*(?:[<>=!~^]=*)[ \t]*\d[\w.*+]*[ \t]*,?)*"
_REQUIREMENT = (
    rf"""(?im)(?:^[ \t]*(?:-[ \t]+)?|["']|_requires[ \t]*=[ \t]*){_PACKAGE}(?:\[[^\]\n]*\])?"""
    # A table, as Poetry, Pipenv and lock files write it, or else a requirement string.
    rf"""(?:(?:["']?[ \t]+=[ \t]+(?:\{{[^}}\n]*?version[ \t]*=[ \t]*)?|"\nversion = )"""
    rf"""["'](?P<table>[^"'\n]*)["']|[ \t]*\(?(?P<plain>{_SPECIFIERS}))"""
)
# Keras 2 is numbered like TensorFlow. A version before 2.9 is where code comes from, not a target.
_KERAS_2 = tuple(f"2.{minor}" for minor in range(9, 16))
_NEWER_KERAS = tuple(f"3.{minor}" for minor in range(40))
_NEWER_TENSORFLOW = tuple(f"2.{minor}" for minor in range(16, 50))


def required(root: Path) -> tuple[Target, str] | None:
    """The target that the first decisive requirements file allows, and the reason."""
    for pattern in _FILES:
        for path in sorted(root.glob(pattern)):
            verdicts = dict(_verdicts(_read(path)))
            for package in ("tf-keras", "keras", "tensorflow"):
                if package in verdicts:
                    target, requirement = verdicts[package]
                    return target, f"{path.relative_to(root).as_posix()} requires {requirement}"
    return None


def _read(path: Path) -> str:
    from precision_lint.source.encoding import data_encoding

    try:
        data = path.read_bytes()
    except OSError:
        return ""
    encoding = data_encoding(data)  # `pip freeze >` writes UTF-16 in PowerShell.
    text = data[len(encoding.bom) :].decode(encoding.name, "replace").replace("\r\n", "\n")
    return re.sub(r"(?<!\S)#.*", "", text)


def _verdicts(text: str) -> Iterator[tuple[str, tuple[Target, str]]]:
    """For each package, the one target that all its requirements in a file allow."""
    allowed: dict[str, set[Target]] = {}
    spelling = {}
    for match in re.finditer(_REQUIREMENT, text):
        name = match["name"].lower().replace("_", "-")
        versions = re.sub(r"\s", "", match["table"] or match["plain"] or "").strip(",")
        package = "tensorflow" if name.startswith("tensorflow") else name
        if package == "tf-keras":
            allowed[package] = {"keras2"}
        elif versions:
            newer = _NEWER_KERAS if package == "keras" else _NEWER_TENSORFLOW
            allowed.setdefault(package, set()).update(_targets(versions, newer))
        else:
            continue
        spelling[package] = name + ("==" if versions[:1].isdigit() else "") + versions
    for package, targets in allowed.items():
        if len(targets) == 1:
            yield package, (targets.pop(), spelling[package])


def _targets(versions: str, newer: tuple[str, ...]) -> Iterator[Target]:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    versions = re.sub(r"\^(\d+)([\w.]*)", r">=\1\2,==\1.*", versions)  # Poetry
    versions = re.sub(r"~(\d+\.\d+)([\w.]*)", r">=\1\2,==\1.*", versions)
    versions = re.sub(r"^={0,2}(\d+(?:\.\d+){0,2})[\w.*+=]*$", r"==\1.*", versions)  # and conda
    try:
        specifiers = SpecifierSet(versions)
    except InvalidSpecifier:
        return
    series: dict[Target, tuple[str, ...]] = {"keras2": _KERAS_2, "keras3": newer}
    for target, minors in series.items():
        if any(f"{minor}.{patch}" in specifiers for minor in minors for patch in range(6)):
            yield target


def installed(root: Path) -> tuple[Target, str] | None:
    """The target of the project's environment, or else of the active one, and the reason."""
    active = [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), sys.prefix]
    for prefix in (root / ".venv", root / "venv", root / "env", *map(Path, filter(None, active))):
        versions = _versions(prefix)
        if "tf_keras" in versions and os.environ.get("TF_USE_LEGACY_KERAS") in (
            "1",
            "true",
            "True",
        ):
            return "keras2", f"{prefix} has tf-keras, and TF_USE_LEGACY_KERAS is set"
        for package, first_of_keras_3 in (("tensorflow", (2, 16)), ("keras", (3, 0))):
            if version := versions.get(package):
                if version < (2, 9):
                    return None
                reason = f"{prefix} has {package} {version[0]}.{version[1]}"
                return ("keras3" if version >= first_of_keras_3 else "keras2"), reason
    return None


def _versions(prefix: Path) -> dict[str, tuple[int, int]]:
    versions = {}
    for folder in (*prefix.glob("lib/python*/site-packages"), prefix / "Lib" / "site-packages"):
        for entry in folder.glob("*.dist-info"):
            name, _, version = entry.name.lower().partition("-")
            if re.fullmatch(_PACKAGE, name) and (number := re.match(r"(\d+)\.(\d+)", version)):
                package = "tensorflow" if name.startswith("tensorflow") else name
                versions[package] = (int(number[1]), int(number[2]))
    return versions
