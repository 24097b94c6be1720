"""Finding a Python, choosing the old TensorFlow, and building an environment once."""

import subprocess
import sys
import zipfile

import pytest
from packaging.requirements import Requirement

from precision_lint.runtime import environments
from precision_lint.runtime.environments import TF23, TF28, Recipe
from precision_lint.runtime.results import VerifyError

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.mark.parametrize(
    ("name", "content", "first"),
    [
        ("requirements.txt", "numpy\ntensorflow==2.3.1\n", TF23),
        ("requirements-train.txt", "tensorflow-gpu>=2.1,<2.4\n", TF23),
        ("setup.py", 'setup(install_requires=["tensorflow~=2.2.0"])', TF23),
        ("pyproject.toml", 'tensorflow = "2.3.0"\n', TF23),
        ("environment.yml", "dependencies:\n  - tensorflow=2.1\n", TF23),
        ("requirements.txt", "tensorflow==2.6.0\n", TF28),
        ("requirements.txt", "tensorflow==2.15.1\n", TF28),
        ("requirements.txt", "tensorflow>=2.2\n", TF28),
        ("requirements.txt", "# tensorflow==2.3\ntensorflow-hub==2.3\n", TF28),
        ("setup.py", 'setup(install_requires=["tensorflow>=2.5", "gin==2.3"])', TF28),
    ],
)
def test_the_pin_chooses_the_old_tensorflow(tmp_path, name, content, first):
    (tmp_path / name).write_text(content)
    assert environments.legacy_recipes(tmp_path)[0] == first


@pytest.mark.parametrize("recipe", [TF23, TF28, *environments.BACKENDS.values()])
def test_no_new_release_can_enter_an_environment(recipe):
    unbounded = [r for r in recipe.requirements if "9999" in Requirement(r).specifier]
    assert unbounded == []


def test_pyenv_versions_are_found_and_shims_and_impostors_are_not(tmp_path, monkeypatch):
    def fake(path, says):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(f"#!/bin/sh\necho cpython {says}\n")
        (tmp_path / path).chmod(0o755)

    fake("shims/python3.77", "3.77")
    fake("bin/python3.77", "3.12")
    fake("versions/3.77.1/bin/python3.77", "3.77")
    monkeypatch.setenv("PATH", f"{tmp_path}/shims:{tmp_path}/bin")
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    assert environments.find_python(["3.78", "3.77"]) == tmp_path / "versions/3.77.1/bin/python3.77"
    assert environments.find_python(["3.78"]) is None


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """A recipe whose one requirement is a local wheel."""
    wheel = tmp_path / "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print('tiny')")
        archive.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n"
        )
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    monkeypatch.setenv("PRECISION_LINT_ENVIRONMENTS", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    return Recipe("tiny", (VERSION,), (str(wheel),), "PRECISION_LINT_TINY_PYTHON")


@pytest.mark.parametrize("with_uv", [True, False])
def test_an_environment_is_built_once(recipe, monkeypatch, capfd, with_uv):
    if not with_uv:
        monkeypatch.setattr(environments, "_uv", list)
    python = environments.interpreter(recipe)
    assert subprocess.check_output([python, "-m", "tiny"], text=True) == "tiny\n"
    assert ("uv = " in (python.parents[1] / "pyvenv.cfg").read_text()) == with_uv
    assert "Building the tiny environment" in capfd.readouterr().err
    assert environments.interpreter(recipe) == python
    assert capfd.readouterr().err == ""


def test_a_failed_build_is_not_cached(recipe, tmp_path):
    with pytest.raises(VerifyError, match="could not build the tiny environment"):
        environments.interpreter(recipe, [str(tmp_path / "absent-1-py3-none-any.whl")])
    assert [path.suffix for path in (tmp_path / "cache").iterdir()] == [".lock"]


def test_a_missing_python_says_what_to_install(recipe, monkeypatch):
    monkeypatch.setattr(environments, "_uv", list)
    with pytest.raises(
        VerifyError, match=r"install Python 3\.77, or set PRECISION_LINT_TINY_PYTHON"
    ):
        environments.interpreter(recipe._replace(pythons=("3.77",)))
