"""The built wheel, installed away from the checkout and without TensorFlow."""

from __future__ import annotations

import contextlib
import os
import pty
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from scratch import LEGACY, MIGRATED, REPOSITORY, environment, execute, project

from precision_lint.runtime import environments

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


def on_a_terminal(scripts, folder, *arguments):
    """The exit status, and all that the installed command wrote to its pseudo-terminal."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [scripts / "precision-lint", *arguments],
        cwd=folder,
        env=environment(PYTHONPATH=str(folder / "site"), TERM="xterm"),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    ) as process:
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):  # Linux reports the end as an error.
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    return process.returncode, output.decode()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 1, "PRC102"),
        (["--diff"], 1, "set_global_policy"),
        (["--fix"], 0, "Fixed 1 finding"),
        (["--add-noqa"], 0, "Suppressed 1 finding"),
        (["--statistics"], 1, "PRC102"),
        (["--output-format", "sarif"], 1, "PRC102"),
        (["--version"], 0, "precision-lint 0."),
        (["--no-such-flag"], 2, "No such option"),
        (["dtypes", "train.py"], 0, "set_policy"),
        (["rule", "PRC102"], 0, "legacy-policy-function"),
        (["server"], 2, "`server` extra"),
        *(
            ([*name.split(), "--help"], 0, f"Usage: precision-lint {name}")
            for name in ("", "diagnose", "dtypes", "enable", "rule", "server", "verify")
        ),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_each_command_runs_on_a_terminal(tmp_path, scripts, arguments, status, words):
    found, output = on_a_terminal(scripts, project(tmp_path, {"train.py": LEGACY}), *arguments)
    assert found == status, output
    assert words in output


def test_a_long_run_draws_its_progress(tmp_path, scripts):
    at_once = "from precision_lint.cli import terminal\nterminal.PROGRESS_DELAY = 0\n"
    project(tmp_path, {"train.py": LEGACY, "site/sitecustomize.py": at_once})
    status, output = on_a_terminal(scripts, tmp_path, "--no-cache", "train.py")
    assert status == 1, output
    assert "Checking" in output


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("command", "words"),
    [("diagnose", "No findings"), ("verify", "equivalent"), ("enable", "agrees with float32")],
)
def test_each_command_that_runs_a_script_does_so_on_a_terminal(tmp_path, scripts, command, words):
    training = """\
import torch

model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(9, 4, 8):
    optimizer.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
"""
    project(tmp_path, {"train.py": training})
    python = environments.interpreter(environments.TORCH)
    arguments = command, "train.py", "--python", python, "--html", "page.html"
    status, output = on_a_terminal(scripts, tmp_path, *arguments)
    assert status == 0, output
    assert words in output


def test_it_works_on_the_lowest_versions_that_it_allows(tmp_path: Path, wheel: Path) -> None:
    uv(tmp_path, "venv", "--python", str(environments.find_python(["3.10"]) or "3.10"), "venv")
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        needs = re.findall(
            r"Requires-Dist: ([\w-]+)>=([\d.]+)(?!.*dev)", archive.read(name).decode()
        )
    pins = [f"{package}=={version}" for package, version in needs]
    assert len(pins) > 10
    uv(tmp_path, "pip", "install", "--python", "venv", wheel, *pins)
    root = project(tmp_path / "project", {"a.py": LEGACY, "b.py": 'x = t"{1}"\n'})

    def run(program, *arguments, stdin=""):
        return execute(
            [str(tmp_path / "venv/bin" / program), *arguments], root, stdin, PYTHONPATH=""
        )

    plugin = "--load-plugins=precision_lint.pylint_plugin"
    assert "W8602" in run("pylint", plugin, "a.py").stdout
    request = '{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}}'
    served = run(
        "precision-lint", "server", stdin=f"Content-Length: {len(request)}\r\n\r\n{request}"
    )
    assert "hoverProvider" in served.stdout, served.stderr
    assert "--converge" in run("precision-lint", "enable", "--help").stdout
    fixed = run("precision-lint", "--fix")
    assert (fixed.returncode, (root / "a.py").read_text()) == (0, MIGRATED), fixed.stdout
