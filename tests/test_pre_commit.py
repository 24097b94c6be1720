"""The hooks, installed from a Git repository and run by the real pre-commit."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from scratch import (
    GOVERNED,
    LEGACY,
    MIGRATED,
    REPOSITORY,
    SPLIT,
    execute,
    fixture_cases,
    git,
    lint,
    notebook,
    project,
)

from precision_lint.engine import registry

pytestmark = pytest.mark.xdist_group("pre-commit")

SHIPPED = (".pre-commit-hooks.yaml", "pyproject.toml", "README.md", "LICENSE")


class Hooks(NamedTuple):
    """A repository that holds this checkout's package, and pre-commit's store."""

    source: Path
    home: Path

    def stage(self, root: Path) -> None:
        """Make `root` a repository with the documented configuration, and stage everything."""
        page = (REPOSITORY / "docs" / "integrations.md").read_text(encoding="utf-8")
        config = page.split("```yaml\n")[1].split("```")[0]
        config = config.replace("REPOSITORY", str(self.source))
        config = config.replace("REVISION", git(self.source, "rev-parse", "HEAD"))
        (root / ".pre-commit-config.yaml").write_text(config)
        git(root, "init", "-q")
        git(root, "add", ".")

    def run(self, root: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "pre_commit", "run", *arguments]
        result = execute(command, root, PRE_COMMIT_HOME=str(self.home))
        assert result.returncode in (0, 1), result.stdout
        return result


@pytest.fixture(scope="module")
def hooks(tmp_path_factory: pytest.TempPathFactory) -> Hooks:
    source = tmp_path_factory.mktemp("hooks")
    for name in ("precision_lint", "rules", "codemods"):
        shutil.copytree(REPOSITORY / name, source / name, ignore=lambda *_: ["__pycache__"])
    for name in SHIPPED:
        shutil.copy(REPOSITORY / name, source)
    git(source, "init", "-q")
    git(source, "add", ".")
    git(source, "commit", "-qm", "Hooks")
    return Hooks(source, tmp_path_factory.mktemp("store"))


def test_the_fix_hook_repairs_files_and_notebooks_but_not_excluded_ones(
    tmp_path: Path, hooks: Hooks
) -> None:
    files: dict[str, str | bytes]
    files = {**SPLIT, "a.py": LEGACY, "b.ipynb": notebook(LEGACY), "old/c.py": LEGACY}
    hooks.stage(project(tmp_path, files, 'exclude = ["old"]'))
    assert "files were modified" in hooks.run(tmp_path, "precision-lint-fix").stdout
    assert (tmp_path / "a.py").read_text() == MIGRATED
    assert (tmp_path / "b.ipynb").read_bytes() == notebook(MIGRATED)
    assert (tmp_path / "old/c.py").read_text() == LEGACY
    assert "initial_scale=128" in (tmp_path / "train.py").read_text()
    git(tmp_path, "add", "-u")
    assert hooks.run(tmp_path, "--all-files").returncode == 0
    assert git(tmp_path, "ls-files", "--others", "--exclude-standard") == ""

    installed = {path.name for path in hooks.home.glob("*/py_env*/lib/*/site-packages/*")}
    assert "precision_lint" in installed
    assert installed.isdisjoint({"tensorflow", "keras", "pylint"})


def test_one_staged_file_is_judged_with_the_whole_project(tmp_path: Path, hooks: Hooks) -> None:
    hooks.stage(project(tmp_path, GOVERNED))
    git(tmp_path, "commit", "-qm", "Start")
    (tmp_path / "network.py").write_text(GOVERNED["network.py"] + "# edited\n")
    git(tmp_path, "add", "network.py")
    result = hooks.run(tmp_path, "precision-lint")
    assert result.returncode == 1 and re.search(r"network\.py:5:\d+: PRC201", result.stdout)


def test_the_command_the_hook_and_the_plugin_agree_on_all_fixtures(
    tmp_path: Path, hooks: Hooks
) -> None:
    for name, files in fixture_cases().items():
        project(tmp_path / name, files)
    hooks.stage(tmp_path)

    command = sorted(
        (os.path.relpath(found["filename"], tmp_path), *found["location"].values(), found["code"])
        for found in json.loads(lint(tmp_path, "--output-format=json").stdout)
    )
    assert len(command) >= len(registry.rules())

    output = hooks.run(tmp_path, "precision-lint", "--all-files").stdout
    headlines = re.findall(r"(?m)^(\S[^:\n]*)(?::cell \d+)?:(\d+):(\d+): (PRC\d+)", output)
    assert sorted((file, int(row), int(col), code) for file, row, col, code in headlines) == command

    modules = git(tmp_path, "ls-files", "*.py").splitlines()
    options = ["--load-plugins=precision_lint.pylint_plugin", "--persistent=n", "-f", "json"]
    default = [
        rule.name for rule in registry.rules().values() if rule.default and not rule.needs_a_run
    ]
    options += ["--disable=all", f"--enable={','.join(default)}"]
    codes = {rule.name: code for code, rule in registry.rules().items()}
    messages = execute([sys.executable, "-m", "pylint", *options, *modules], tmp_path).stdout
    plugin = sorted(
        (message["path"], message["line"], message["column"] + 1, codes[message["symbol"]])
        for message in json.loads(messages)
        if message["message-id"][1:3] in ("86", "87")
    )
    assert plugin == [found for found in command if found[0] in modules and found[3] != "PRC001"]
