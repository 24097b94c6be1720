"""Whole programs, once migrated, train on current TensorFlow as they did on the old one."""

from __future__ import annotations

import json
import shlex
import shutil
from pathlib import Path
from typing import Any

import pytest
from programs import running
from programs.record import CASES, FIXTURES, command_lines
from scratch import findings

# What the target cannot express, with the rule that has to say so.
NO_EQUIVALENT = {
    ("scale_subclass_with_own_update", "keras2"): "PRC103",
    ("scale_subclass_with_own_update", "keras3"): "PRC103",
    ("multiplier_from_config", "keras2"): "PRC103",
    ("multiplier_from_config", "keras3"): "PRC103",
    ("optimizer_subclass_with_decay", "keras3"): "PRC130",
}
MIGRATABLE = [
    (case, target)
    for case in CASES
    for target in running.TARGETS
    if (case, target) not in {*NO_EQUIVALENT, ("graph_rewrite_under_flag", "keras3")}
]


def migrate(case: str, target: str, folder: Path) -> list[tuple[str, int, str]]:
    """Fix a copy of the case in `folder`, and return the findings that remain."""
    shutil.copytree(FIXTURES / case, folder, dirs_exist_ok=True)
    fix = ["--select", "PRC1", "--fix", "--unsafe-fixes"]
    return findings(folder, "--no-cache", "--target", target, *fix, ".")


def recorded(case: str) -> dict[str, Any]:
    return json.loads((FIXTURES / case / "recorded.json").read_text())["runs"]


def roughly(value: Any) -> Any:
    """Allow numbers to differ by rounding. Steps are strings, and have to match exactly."""
    if isinstance(value, dict):
        return {key: roughly(item) for key, item in value.items()}
    if isinstance(value, list):
        return [roughly(item) for item in value]
    return pytest.approx(value, rel=1e-3, abs=1e-4) if isinstance(value, float) else value


@pytest.mark.parametrize("case", CASES)
def test_every_command_line_has_a_recording_of_training(case: str) -> None:
    runs = recorded(case)
    assert list(runs) == command_lines(case)
    assert all(run["steps"] and run["weights"] for run in runs.values())


@pytest.mark.tensorflow
@pytest.mark.parametrize(("case", "target"), MIGRATABLE)
def test_migrated_program_trains_as_recorded(case: str, target: str, tmp_path: Path) -> None:
    assert migrate(case, target, tmp_path) == []
    for line, expected in recorded(case).items():
        outcome = running.current(target).run(tmp_path / "main.py", shlex.split(line))
        assert outcome.result == roughly(expected), f"main.py {line}"


@pytest.mark.parametrize(("case", "target"), NO_EQUIVALENT)
def test_program_without_equivalent_keeps_a_finding(case: str, target: str, tmp_path: Path) -> None:
    remaining = migrate(case, target, tmp_path)
    assert NO_EQUIVALENT[case, target] in {code for _, _, code in remaining}


@pytest.mark.tensorflow
def test_a_policy_takes_the_place_of_the_graph_rewrite(tmp_path: Path) -> None:
    """The scale stays, and the layers now compute in float16 on a CPU too."""
    assert migrate("graph_rewrite_under_flag", "keras3", tmp_path) == []
    result = running.current("keras3").run(tmp_path / "main.py", ["--amp"]).result
    assert result["steps"] == {"model": ["float16 x 128"] * 4}
