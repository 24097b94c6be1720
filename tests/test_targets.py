"""How the target is chosen."""

from __future__ import annotations

import sys
from pathlib import Path

import pytest
from fixture_support import lint_files
from scratch import git, notebook, project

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
        ('os.environ.update({"TF_USE_LEGACY_KERAS": "True"})', "keras2"),
        ('os.environ.update(TF_USE_LEGACY_KERAS="0")', None),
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
        ("requirements.txt", "tensorflow==2.18.0\ntf-keras\n", "keras3"),
        ("requirements.txt", "tensorflow\ntf_keras~=2.18.0\n", "keras3"),
        ("requirements.txt", "tf-keras\n", None),
        ("requirements.txt", "tensorflow [and-cuda] == 2.17.1 \\\n  --hash=sha256:00", "keras3"),
        ("requirements.txt", "-r base.txt\nkeras (>=3) ; python_version > '3.9'", "keras3"),
        ("requirements.txt", "tensorflow=2.14.0=cpu_py310h1_0", "keras2"),
        ("pyproject.toml", '[project]\ndescription = "keras 3 port"', None),
        ("pyproject.toml", '[dependency-groups]\nkeras = ["tensorflow>=2.17"]', "keras3"),
        ("pyproject.toml", '[tool.poetry.dependencies]\nkeras = "~2.13 || ~2.15"', "keras2"),
        ("setup.py", '"""\nKeras 3 is next.\n"""', None),
        ("Pipfile", '[packages]\nkeras = "*"\ntensorflow = {version = "==2.17.0"}', "keras3"),
        ("Pipfile.lock", '{"develop": {"keras": {"version": "==2.15.0"}}}', "keras2"),
        ("pylock.gpu.toml", '[[packages]]\nversion = "2.20.0"\nname = "tensorflow"', "keras3"),
        ("pixi.toml", '[feature.gpu.dependencies]\ntensorflow-gpu = "2.17.*"', "keras3"),
        ("pixi.lock", "packages:\n- conda: c/noarch/keras-3.6.0-pyhd8_1.conda", "keras3"),
        ("conda-lock.yml", "package:\n- name: tensorflow\n  version: 2.20", "keras3"),
        ("conda-linux-64.lock", "@EXPLICIT\nc/keras-2.15.0-py_0.tar.bz2#0a", "keras2"),
        ("environment.yaml", "dependencies: [pip, {pip: ['keras>=3']}]", "keras3"),
        ("environment.yml", "dependencies:\n- main/linux-64::tensorflow 2.12 gpu*", "keras2"),
        ("environment.yml", "dependencies:\n- tensorflow >=2.16, <3 cuda*", "keras3"),
        ("environment.yml", "dependencies:\n- tensorflow 2.15|2.17", None),
        ("environment-gpu.yml", "dependencies:\n- keras[version='>=3']", "keras3"),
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


@pytest.mark.parametrize(
    "name", ["uv.lock", "Pipfile.lock", "environment.yml", "setup.cfg", "setup.py"]
)
def test_a_malformed_file_is_named_and_decides_nothing(tmp_path: Path, name: str) -> None:
    target, reason = choose(project(tmp_path, {name: '{"keras>=3": ['}))
    assert target == "keras2" and f"({name} cannot be read: " in reason


@pytest.mark.parametrize(
    ("name", "content", "counts"),
    [
        (".env", "A=1\r\n@=1\r\n", True),
        (".envrc", 'export @="${@:-1}"', True),
        ("docker/Dockerfile.gpu", "ENV A=b\nENV @ 1", True),
        ("compose.yaml", "services:\n  a:\n    environment: [@=true]", True),
        ("Makefile", "export @ ?= 1", True),
        ("scripts/run.sh", "echo go; @=True python a.py  # old", True),
        ("run.ps1", '$env:@ = "1"', True),
        (".github/workflows/ci.yml", "env:\n  @: '1'", True),
        (".github/workflows/ci.yml", '- run: echo "@=1" >> $GITHUB_ENV', True),
        ("k8s/job.yaml", 'env:\n- name: @\n  value: "1"', True),
        ("tox.ini", "[testenv]\nsetenv =\n  @ = 1", True),
        ("pyproject.toml", '[tool.pytest_env]\n@ = {value = "1"}', True),
        ("environment.yml", "variables: {@: 1}", True),
        ("pkg/boot.py", 'import tf_keras\nos.environ.setdefault("@", "1")', True),
        ("book.ipynb", notebook('os.environ["@"] = "1"').decode(), True),
        (".env", "# @=1\n@=0\nA=b # @=1\nMY_@=1\n@=10\n@=\n1", False),
        ("tox.ini", "; @=1\npassenv = @", False),
        ("run.sh", '[ $@ = 1 ] || echo "try @=1"', False),
        ("README.md", "export @=1", False),
        ("ignored/run.sh", "export @=1", False),
    ],
)
def test_the_variable_outranks_requirements(
    tmp_path: Path, name: str, content: str, counts: bool
) -> None:
    files = {"requirements.txt": "tensorflow==2.18.0", ".gitignore": ".env\nignored/"}
    project(tmp_path, {**files, name: content.replace("@", "TF_USE_LEGACY_KERAS")})
    git(tmp_path, "init")
    if counts:
        assert choose(tmp_path) == ("keras2", f"{name} sets TF_USE_LEGACY_KERAS")
    else:
        assert choose(tmp_path).target == "keras3"


NEW = {"requirements.txt": "tensorflow==2.18.0"}
LOCKED = '[[package]]\nname = "keras"\nversion = "3.8.0"\n'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (NEW, False),
        ({"requirements.txt": "tensorflow==2.18.0\ntf_keras"}, True),
        ({**NEW, "requirements/dev.txt": "tf-keras"}, True),
        ({**NEW, "venv/lib/python3.12/site-packages/tf_keras-2.18.0.dist-info/A": ""}, True),
        ({**NEW, "pyproject.toml": '[project]\nkeywords = ["tf-keras"]'}, False),
        ({"uv.lock": LOCKED + '[[package]]\nname = "tf-keras"\nversion = "2.18.0"'}, True),
        ({"poetry.lock": LOCKED + '[package.extras]\nold = ["tf-keras (>=2.16)"]'}, False),
        ({"requirements.txt": "tensorflow==2.15.0\ntf-keras"}, False),
        ({"requirements.txt": "keras>=3\ntf-keras", ".env": "TF_USE_LEGACY_KERAS=1"}, False),
    ],
)
def test_has_both(tmp_path: Path, files: dict[str, str], expected: bool) -> None:
    if any(name.startswith("venv") for name in files):
        (tmp_path / "venv/lib/python3.12/site-packages/keras-3.8.0.dist-info").mkdir(parents=True)
    assert Targets(Settings(project(tmp_path, files))).has_both is expected
    assert not Targets(Settings(tmp_path, "keras3")).has_both


def test_other_files_decide_if_they_agree(tmp_path: Path) -> None:
    (tmp_path / ".venv/lib/python3.12/site-packages/keras-2.15.0.dist-info").mkdir(parents=True)
    nested = {"lib/setup.py": "import tf_keras", "lib/run.sh": "export TF_USE_LEGACY_KERAS=1"}
    project(tmp_path, {"pkg/new.py": "from keras import ops", **nested})
    assert choose(tmp_path) == ("keras3", "pkg/new.py uses keras.ops")
    assert choose(tmp_path, "import tf_keras") == ("keras2", "the file imports tf_keras")
    project(tmp_path, {"old.py": "import tf_keras"})
    assert choose(tmp_path) == ("keras2", f"{tmp_path / '.venv'} has keras 2.15")
    project(tmp_path, {"old.py": "", "requirements.txt": "keras==2.14.0"})
    assert choose(tmp_path) == ("keras2", "requirements.txt requires keras==2.14.0")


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
