"""The plugin, in the real pylint."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import pytest
from scratch import GOVERNED, LEGACY, execute, project

from precision_lint.engine import registry
from precision_lint.pylint_plugin import message_id

PLUGIN = "--load-plugins=precision_lint.pylint_plugin"
NAME = "precision-lint"
MARKED = LEGACY.rstrip() + "{}\n"


def pylint(folder: Path, *arguments: str, stdin: str = "") -> list[tuple[str, int, str]]:
    command = [sys.executable, "-m", "pylint", PLUGIN, "--persistent=n", "-f", "json", *arguments]
    result = execute(command, folder, stdin)
    return sorted(
        (message["path"], message["line"], message["symbol"])
        for message in json.loads(result.stdout)
        if message["message-id"][1:3] in ("86", "87") or message["type"] == "fatal"
    )


def test_ids_are_stable_and_distinct() -> None:
    codes = ["PRC002", "PRC101", "PRC139", "PRC201", "PRC301", "PRC418"]
    assert [*map(message_id, codes)] == ["W8640", "W8601", "W8639", "W8641", "W8661", "W8698"]
    static = [code for code, rule in registry.rules().items() if not rule.needs_a_run]
    assert len({*map(message_id, static)}) == len(static)
    assert [*map(message_id, ["PRC140", "PRC219"])] == ["W8700", "W8725"]
    with pytest.raises(ValueError, match="PRC165"):
        message_id("PRC165")


@pytest.mark.parametrize(
    ("options", "count"), [("", 1), ("-j 2", 1), ("-d all -e W8700", 1), (f"-d {NAME}", 0)]
)
def test_the_second_block_of_ids(tmp_path: Path, options: str, count: int) -> None:
    project(tmp_path, {"a.py": "import torch\n\ntorch.cuda.amp.GradScaler()\n"})
    found = pylint(tmp_path, *options.split(), "a.py")
    assert found == [("a.py", 3, "deprecated-torch-amp")] * count


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_comments_and_configuration_hold_and_nothing_is_doubled(tmp_path: Path, jobs: str) -> None:
    files = {
        "found.py": MARKED.format(""),
        "by_name.py": MARKED.format("  # pylint: disable=legacy-policy-function"),
        "by_id.py": "# pylint: disable=W8602\n" + LEGACY,
        "noqa.py": MARKED.format("  # noqa: PRC102"),
        "excluded.py": LEGACY,
        "ignored.py": LEGACY,
        **GOVERNED,
    }
    config = 'exclude = ["excluded.py"]\nper-file-ignores = {"ignored.py" = ["PRC1"]}'
    found = pylint(project(tmp_path, files, config), "-j", jobs, "-d", "all", "-e", NAME, *files)
    assert found == [
        ("found.py", 3, "legacy-policy-function"),
        ("network.py", 5, "half-precision-output"),
    ]


def test_enable_and_disable(tmp_path: Path) -> None:
    project(tmp_path, {"a.py": LEGACY + "x = 1  # noqa: PRC101\n"})
    assert pylint(tmp_path, "--disable=legacy-policy-function", "a.py") == []
    only = pylint(tmp_path, "--disable=all", "--enable=unused-suppression", "a.py")
    assert only == [("a.py", 4, "unused-suppression")]


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize(
    ("options", "settings", "reported"),
    [
        (f"-d all -e {NAME}", "", False),
        ("-d all -e W", "", False),
        (f"-d all -e {NAME},unused-suppression", "", True),
        (f"-d all -e W8640 -e {NAME}", "", True),
        (f"-d all -e {NAME}", '[tool.precision-lint]\nextend-select = ["PRC002"]', True),
        ("", '[tool.pylint.main]\nenable = ["unused-suppression"]', True),
        ("", f'[tool.pylint.main]\nenable = ["{NAME}"]', False),
    ],
)
def test_a_rule_that_is_off_by_default_must_be_named(
    tmp_path: Path, jobs: str, options: str, settings: str, reported: bool
) -> None:
    project(tmp_path, {"a.py": "x = 1  # noqa: PRC101\n", "pyproject.toml": settings})
    found = pylint(tmp_path, "-j", jobs, *options.split(), "a.py")
    assert found == [("a.py", 1, "unused-suppression")] * reported


def test_from_stdin_sees_the_rest_of_the_project(tmp_path: Path) -> None:
    project(tmp_path, {**GOVERNED, "network.py": ""})
    found = pylint(tmp_path, "--from-stdin", "network.py", stdin=GOVERNED["network.py"])
    assert found == [("network.py", 5, "half-precision-output")]


def test_a_bad_configuration_is_reported_once(tmp_path: Path) -> None:
    project(tmp_path, {"a.py": "", "b.py": ""}, "selcet = []")
    assert pylint(tmp_path, "a.py", "b.py") == [("a.py", 1, "precision-lint-error")]


def test_the_engine_runs_once_for_a_project(tmp_path: Path) -> None:
    script = (
        "import cProfile, pstats; from pylint.lint import Run\n"
        "with cProfile.Profile() as profile:\n"
        f"    Run(['{PLUGIN}', '--persistent=n', '-d', 'all', '-e', '{NAME}', '.'], exit=False)\n"
        "print([calls[1] for (file, _, name), calls in pstats.Stats(profile).stats.items()\n"
        "       if name == 'run' and file.endswith('engine/linting.py')])"
    )
    project(tmp_path, {"__init__.py": "", "a.py": LEGACY, "b.py": LEGACY, "c.py": LEGACY})
    output = execute([sys.executable, "-c", script], tmp_path).stdout
    assert output.count("W8602") == 3 and output.endswith("[1]\n")


def test_columns_count_bytes_as_pylints_own_do(tmp_path: Path) -> None:
    project(tmp_path, {"a.py": "import torch\n\nx = 'é😀', torch.cuda.amp.GradScaler, missing\n"})
    command = [sys.executable, "-m", "pylint", PLUGIN, "-f", "json", "-d", "all", "a.py"]
    done = execute([*command, "-e", "W8700,undefined-variable"], tmp_path)
    ours, theirs = sorted(json.loads(done.stdout), key=lambda message: message["column"])
    assert (ours["column"], ours["endColumn"] + len(", ")) == (14, theirs["column"])
