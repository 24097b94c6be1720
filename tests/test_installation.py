"""The built wheel, installed away from the checkout and without TensorFlow."""

from __future__ import annotations

import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from scratch import LEGACY, MIGRATED, REPOSITORY, execute, project

pytestmark = pytest.mark.xdist_group("installation")

# Each folder of the checkout, and where it is installed.
PACKAGES = {
    "precision_lint": "precision_lint",
    "rules": "precision_lint/rules",
    "codemods": "precision_lint/codemods",
}


def uv(folder: Path, *arguments: str | Path) -> None:
    result = execute([sys.executable, "-m", "uv", *map(str, arguments)], folder)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Built as a release is, by way of the source distribution."""
    source, built = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("dist")
    for name in PACKAGES:
        shutil.copytree(REPOSITORY / name, source / name, ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, source)
    uv(source, "build", "--python", sys.executable, "--out-dir", built)
    shutil.rmtree(source)
    return next(built.glob("*.whl"))


@pytest.fixture(scope="module")
def scripts(tmp_path_factory: pytest.TempPathFactory, wheel: Path) -> Path:
    venv = tmp_path_factory.mktemp("installed") / "venv"
    uv(venv.parent, "venv", "--python", sys.executable, venv)
    uv(venv.parent, "pip", "install", "--python", venv, wheel)
    return venv / "bin"


def test_the_wheel_holds_every_source_file_in_one_package(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {
        f"{package}/{path.relative_to(REPOSITORY / folder).as_posix()}"
        for folder, package in PACKAGES.items()
        for path in (REPOSITORY / folder).rglob("*")
        if path.suffix in (".py", ".css", ".jsonl", ".typed")
    }


@pytest.mark.parametrize("module", ["tensorflow", "keras", "rules", "codemods"])
def test_it_does_not_install(tmp_path: Path, scripts: Path, module: str) -> None:
    result = execute([str(scripts / "python"), "-I", "-c", f"import {module}"], tmp_path)
    assert f"No module named '{module}'" in result.stderr


def test_it_migrates_a_file(tmp_path: Path, scripts: Path) -> None:
    project(tmp_path, {"train.py": LEGACY})
    result = execute([str(scripts / "precision-lint"), "--fix"], tmp_path, PYTHONPATH="")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "train.py").read_text() == MIGRATED
