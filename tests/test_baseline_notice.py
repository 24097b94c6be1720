"""The notice of baseline entries that no longer match a finding."""

from pathlib import Path

import pytest
from scratch import LEGACY, MIGRATED, lint, project

TWICE = LEGACY + LEGACY.splitlines(keepends=True)[-1]


@pytest.fixture
def root(tmp_path: Path) -> Path:
    project(tmp_path, {"a.py": TWICE, "b.py": LEGACY}, 'baseline = "known.json"')
    assert lint(tmp_path, "--write-baseline").returncode == 0
    return tmp_path


def notice(root: Path, *arguments: str, status: int = 0) -> str:
    result = lint(root, *arguments)
    assert result.returncode == status, result.stderr
    return "".join(line for line in result.stderr.splitlines() if "no longer" in line)


def test_it_counts_what_has_gone_until_the_baseline_is_written(root: Path) -> None:
    recorded = (root / "known.json").read_bytes()
    assert not notice(root)
    (root / "a.py").write_text(LEGACY)
    assert "1 finding that no longer occurs: PRC102 in a.py." in notice(root)
    assert "3 findings that no longer occur, such as PRC102 in a.py." in notice(root, "--fix")
    (root / "c.py").write_text(LEGACY)
    assert notice(root, "--output-format=json", status=1)
    assert (root / "known.json").read_bytes() == recorded
    assert not notice(root, "--write-baseline") and not notice(root)


def test_writing_keeps_the_entries_of_rules_that_did_not_run(root: Path) -> None:
    recorded = (root / "known.json").read_bytes()
    assert lint(root, "--select", "PRC3", "--write-baseline").returncode == 0
    assert (root / "known.json").read_bytes() == recorded


def test_it_is_silent_on_what_was_not_checked(root: Path) -> None:
    assert not notice(root, "--diff", status=1)
    (root / "a.py").write_text(MIGRATED)
    assert notice(root, "a.py")
    assert not notice(root, "b.py")
    assert not notice(root, "--exclude=a.py")
    assert not notice(root, "--ignore=PRC102")
    assert not notice(root, "a.py", "missing.py", status=2)
    (root / "a.py").write_text(TWICE + "(")
    assert not notice(root, status=1)
    (root / "a.py").unlink()
    assert not notice(root)
