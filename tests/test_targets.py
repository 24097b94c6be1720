"""How the target is chosen."""

from __future__ import annotations

import sys
from pathlib import Path

import pytest
from fixture_support import lint_files
from scratch import notebook, project

from precision_lint.config.settings import Settings
from precision_lint.config.targets import Choice, Targets

UNDECIDED = Choice("keras2", "nothing names a version of Keras")


@pytest.fixture(autouse=True)
def no_active_environment(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "nowhere"))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "TF_USE_LEGACY_KERAS"):
        monkeypatch.delenv(name, raising=False)


def choose(root: Path, code: str = "") -> Choice:
    return Targets(Settings(root)).choose(root / "a.py", code.encode())


@pytest.mark.parametrize(
    ("code", "target"),
    [
        ("import tensorflow as tf, tf_keras", "keras2"),
        ("def f():\n    from tf_keras.layers import Dense", "keras2"),
        ('os.environ["TF_USE_LEGACY_KERAS"] = "1"', "keras2"),
        ('"""keras.ops"""\nx = keras.ops.sum(y)', "keras3"),
        ("from keras import (\r\n    layers,\r\n    ops,\r\n)", "keras3"),
        ("# import tf_keras\nx = 'keras.ops'\n'''\nimport tf_keras\n'''", None),
        ("try:\n    import tf_keras as keras\nexcept ImportError:\n    import keras", None),
        ("if new:\n    def f():\n        keras.ops.sum(x)", None),
        ("import my_tf_keras, tf_keras_vis\nmine.keras.ops.f()", None),
        ("import tf_keras\nfrom keras import ops", None),
    ],
)
def test_what_a_file_proves(tmp_path: Path, code: str, target: str | None) -> None:
    choice = choose(tmp_path, code)
    assert (None if choice == UNDECIDED else choice.target) == target


def test_only_a_notebooks_code_proves_anything(tmp_path: Path) -> None:
    data = notebook("md:import tf_keras", "from keras import ops")
    assert Targets(Settings(tmp_path)).choose(tmp_path / "a.ipynb", data).target == "keras3"


@pytest.mark.parametrize(
    ("name", "content", "target"),
    [
        ("requirements.txt", "numpy\ntensorflow>=2.16  # new\n", "keras3"),
        ("requirements.txt", "tensorflow[and-cuda] >= 2.4, < 2.16\r\n", "keras2"),
        ("requirements.txt", "TensorFlow_CPU==2.15.0.post1", "keras2"),
        ("requirements.txt", "tensorflow==2.18.0\ntf-keras\n", "keras2"),
        ("requirements.txt", "keras==3.3.3\n".encode("utf-16"), "keras3"),
        ("requirements.txt", "tensorflow==2.3.0\nKeras==2.4.3", None),
        ("requirements.txt", "tensorflow>=2.3\n# keras>=3\nkeras-nlp>=3\n", None),
        ("requirements/gpu.txt", "tensorflow~=2.17.0", "keras3"),
        ("pyproject.toml", '[project]\ndependencies = ["keras>=3"]', "keras3"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntensorflow = "^2.16"', "keras3"),
        ("pyproject.toml", 'tensorflow = { version = "~2.12", optional = true }', "keras2"),
        ("pyproject.toml", '[project]\nkeywords = ["keras", "tensorflow"]', None),
        ("setup.py", "setup(install_requires=['tensorflow>2.15.9'])", "keras3"),
        ("setup.cfg", "[options]\ninstall_requires =\n    keras>=3.0\n", "keras3"),
        ("environment.yml", "dependencies:\n  - tensorflow=2.17\n", "keras3"),
        ("uv.lock", '[[package]]\nname = "keras"\nversion = "3.5.0"\n', "keras3"),
    ],
)
def test_requirements(tmp_path: Path, name: str, content: str | bytes, target: str | None) -> None:
    choice = choose(project(tmp_path, {name: content}))
    assert (None if choice == UNDECIDED else choice.target) == target
    assert choice == UNDECIDED or choice.reason.startswith(f"{name} requires ")


def test_the_order_of_evidence(tmp_path: Path) -> None:
    packages = tmp_path / ".venv/lib/python3.12/site-packages"
    (packages / "tensorflow-2.4.1.dist-info").mkdir(parents=True)
    assert choose(tmp_path) == UNDECIDED
    (packages / "tensorflow-2.4.1.dist-info").rename(packages / "tensorflow_cpu-2.19.0.dist-info")
    assert choose(tmp_path) == ("keras3", f"{tmp_path / '.venv'} has tensorflow 2.19")
    project(tmp_path, {"requirements.txt": "tensorflow<2.16"})
    assert choose(tmp_path) == ("keras2", "requirements.txt requires tensorflow<2.16")
    assert choose(tmp_path, "import keras.ops").target == "keras3"
    told = Targets(Settings(tmp_path, "keras2", "--target says so"))
    assert told.choose(tmp_path / "a.py", b"import keras.ops") == ("keras2", "--target says so")


def test_code_for_keras3_is_not_written_into_a_file_that_imports_tf_keras() -> None:
    source = """\
import tf_keras

optimizer = tf_keras.optimizers.SGD()
optimizer = tf_keras.mixed_precision.LossScaleOptimizer(optimizer, False, 128)
tf_keras.Sequential([tf_keras.layers.Dense(1)]).compile(optimizer, "mse")
"""
    result = lint_files({"a.py": source}, "keras3", fix=True)
    assert result.files == {"a.py": source.encode()}
    assert "imports `tf_keras`; import `keras` there first" in result.diagnostics[0].message
