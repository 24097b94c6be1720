"""Runs the pages of the manual, each from top to bottom in a scratch project.

A block with `title="NAME"` writes that file. A `console` block runs its commands and compares
their output, where `...` stands for any text.
"""

from __future__ import annotations

import doctest
import os
import re
import sys
from pathlib import Path

import pytest
import yaml
from scratch import LEGACY, REPOSITORY, execute, lint, project

from precision_lint.config.table import Config
from precision_lint.runtime import environments

PAGES = (
    "../README.md",
    "checking.md",
    "command-line.md",
    "configuration.md",
    "files.md",
    "integrations.md",
    "migration-guide.md",
)


def page(name: str) -> str:
    return (REPOSITORY / "docs" / name).read_text(encoding="utf-8")


def blocks(name: str) -> list[tuple[str, str, str]]:
    return re.findall(r'(?ms)^```(\w+)(?: title="(.*?)")?\n(.*?)^```$', page(name))


@pytest.mark.parametrize("name", PAGES)
def test_the_commands_print_what_the_page_shows(tmp_path: Path, name: str) -> None:
    run_page(tmp_path, name)


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("diagnose.md", environments.CURRENT),
        ("enable.md", environments.TORCH),
        ("verify.md", environments.TORCH),
    ],
)
def test_the_commands_that_run_a_script_print_what_the_page_shows(tmp_path, name, recipe):
    python = environments.interpreter(recipe)
    folders = python.parent, Path(sys.executable).parent, os.environ["PATH"]
    run_page(tmp_path, name, PATH=os.pathsep.join(map(str, folders)))


def run_page(tmp_path: Path, name: str, **variables: str) -> None:
    project(tmp_path, {})
    commands = 0
    for language, title, body in blocks(name):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(body, encoding="utf-8")
        for session in re.split(r"(?m)^\$ ", body)[1:] if language == "console" else ():
            command, expected = session.split("\n", 1)
            actual = execute(["bash", "-c", f"exec 2>&1; {command}"], tmp_path, **variables).stdout
            matches = doctest.OutputChecker().check_output(expected, actual, doctest.ELLIPSIS)
            assert matches, f"$ {command}\n{actual}"
            commands += 1
    assert commands


def test_the_workflows_commands_run(tmp_path: Path) -> None:
    project(tmp_path, {"a.py": LEGACY})
    written = (body for language, _, body in blocks("integrations.md") if language == "yaml")
    _hooks, *workflows, gitlab = map(yaml.safe_load, written)
    steps = [step for workflow in workflows for step in workflow]
    commands = [step["run"] for step in steps if step.get("run", "").startswith("precision-lint")]
    annotations, upload = (execute(["bash", "-c", command], tmp_path) for command in commands)
    assert annotations.returncode == 1 and annotations.stdout.startswith("::error ")
    assert upload.returncode == 0 and "PRC102" in (tmp_path / "results.sarif").read_text()
    [job] = gitlab.values()
    assert execute(["bash", "-c", *job["script"]], tmp_path).returncode == 1
    assert "PRC102" in (tmp_path / job["artifacts"]["reports"]["codequality"]).read_text()


def test_every_option_and_key_is_documented(tmp_path: Path) -> None:
    commands = [], ["dtypes"], ["server"], ["enable"], ["diagnose"], ["verify"]
    helps = " ".join(lint(tmp_path, *command, "--help").stdout for command in commands)
    options = set(re.findall(r"--[a-z][a-z-]+", helps))
    assert {option for option in options if f"`{option}" not in page("command-line.md")} == set()
    keys = {field.replace("_", "-") for field in Config._fields} - {"path"}
    assert set(re.findall(r"(?m)^\| `([a-z-]+)` \|", page("configuration.md"))) == keys


def test_the_demo_moves_the_loss_scale_to_the_other_file() -> None:
    demo = lint(REPOSITORY, "--diff", "examples/legacy")
    assert demo.returncode == 1
    assert "+    optimizer=LossScaleOptimizerFixed(optimizer, initial_scale=128)," in demo.stdout


@pytest.mark.parametrize(
    "path", [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")], ids=lambda path: path.name
)
def test_every_link_leads_somewhere(path: Path) -> None:
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", path.read_text(encoding="utf-8"))
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        text = (path.parent / name if name else path).read_text(encoding="utf-8")
        headings = re.findall(r"(?m)^#+ (.*)", text.lower())
        anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
        assert not anchor or anchor in anchors, f"{name}#{anchor}"


def test_the_guide_lists_every_helper_that_a_fix_may_write() -> None:
    source = "".join(path.read_text("utf-8") for path in (REPOSITORY / "codemods").rglob("*.py"))
    section = page("migration-guide.md").split("## Helpers")[1].split("\n## ")[0]
    cells = " ".join(re.findall(r"(?m)^\| (.*?) \|", section))
    assert set(re.findall(r"`(\w+)`", cells)) == {
        *re.findall(r'Helper\(\s*"(\w+)"', source),
        *re.findall(r'"def (\w+)\(', source),
    }
