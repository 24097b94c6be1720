"""The configuration table, and the rules that it and the flags select."""

from __future__ import annotations

import json
from pathlib import Path

import pytest
from scratch import GOVERNED, LEGACY, lint, project

from precision_lint.config import table as config
from precision_lint.config.selection import Selection
from precision_lint.config.table import ConfigError, Flags
from precision_lint.engine.registry import CATALOGUE

CODES = ("PRC001", "PRC002", "PRC101", "PRC102", "PRC201")


def enabled(root: Path, table: str, flags: Flags, name: str = "a.py") -> str:
    found = config.nearest(project(root, {}, table), CATALOGUE)
    selection = Selection(config.merged(root, found, flags, CATALOGUE), CATALOGUE)
    return " ".join(code[3:] for code in CODES if selection.enabled(code, root / name))


@pytest.mark.parametrize(
    ("table", "flags", "expected"),
    [
        ("", Flags(), "001 101 102 201"),
        ('select = ["ALL"]', Flags(), "001 002 101 102 201"),
        ("select = []", Flags(), "001"),
        ('select = ["PRC1"]\nignore = ["legacy-policy"]', Flags(), "001 102"),
        ('select = ["PRC101"]\nignore = ["PRC1"]', Flags(), "001 101"),
        ('select = ["PRC1"]\nignore = ["PRC1", "syntax-error"]', Flags(), ""),
        ('extend-select = ["PRC002"]\nignore = ["PRC1"]', Flags(), "001 002 201"),
        ('ignore = ["PRC101"]', Flags(select=("PRC1",)), "001 101 102"),
        ('select = ["PRC101", "PRC2"]', Flags(ignore=("PRC1",)), "001 201"),
        ('ignore = ["PRC101"]', Flags(ignore=("PRC001",)), "102 201"),
        ('ignore = ["PRC101"]', Flags(extend_select=("PRC1",)), "001 101 102 201"),
    ],
)
def test_selection(tmp_path: Path, table: str, flags: Flags, expected: str) -> None:
    assert enabled(tmp_path, table, flags) == expected


def test_per_file_ignores(tmp_path: Path) -> None:
    table = 'per-file-ignores = {"old/*" = ["PRC1"], "!*.py" = ["half-precision-output"]}'
    assert enabled(tmp_path, table, Flags(), "old/deep/a.py") == "001 201"
    assert enabled(tmp_path, table, Flags(), "new/old/a.ipynb") == "001 101 102"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("selcet = []", "unknown key `selcet`; did you mean `select`"),
        ("unsafe_fixes = true", "did you mean `unsafe-fixes`"),
        ("zzz = 1", "use one of `target`"),
        ('ignore = ["legacy-polcy"]', "`ignore`: unknown rule .* did you mean `legacy-policy`"),
        ('select = ["prc101"]', "did you mean `PRC101`"),
        ('per-file-ignores = {"a.py" = ["PCR101"]}', r"a\.py.*did you mean `PRC101`"),
        ('target = "keras-3"', "did you mean `keras3`"),
        ("target = [3]", "`target` cannot be"),
        ('assume-policy = "mixed-float16"', "did you mean `mixed_float16`"),
        ('select = "PRC1"', "`select` must be a list of strings"),
        ('unsafe-fixes = "yes"', "must be true or false"),
        ("select = [", "not valid TOML"),
        ("[tool.precision_lint]", "did you mean `tool.precision-lint`"),
    ],
)
def test_a_mistake_is_named(tmp_path: Path, table: str, message: str) -> None:
    with pytest.raises(ConfigError, match=rf"pyproject\.toml: .*{message}"):
        config.nearest(project(tmp_path, {}, table), CATALOGUE)


def test_flags_override_the_table(tmp_path: Path) -> None:
    table = config.nearest(
        project(tmp_path, {}, 'target = "keras3"\nunsafe-fixes = true'), CATALOGUE
    )
    settings = config.merged(tmp_path, table, Flags(), CATALOGUE)
    assert (settings.target, settings.unsafe_fixes) == ("keras3", True)
    settings = config.merged(tmp_path, table, Flags(target="keras2", unsafe_fixes=False), CATALOGUE)
    assert (settings.target, settings.unsafe_fixes) == ("keras2", False)


def test_the_search_ends_at_the_repository(tmp_path: Path) -> None:
    project(tmp_path, {"clone/.git/HEAD": ""}, 'target = "keras3"')
    assert config.nearest(tmp_path / "clone", CATALOGUE).target is None


def test_flags_stand_in_for_settings(tmp_path: Path) -> None:
    legacy = LEGACY.replace("mixed_float16", "float32")
    project(tmp_path, {"lib/network.py": GOVERNED["network.py"], "old/a.py": legacy})

    def codes(*flags: str) -> list[str]:
        report = lint(tmp_path, "--output-format=json", *flags).stdout
        return [found["code"] for found in json.loads(report)]

    assert codes() == ["PRC102"]
    assert codes("--assume-policy", "mixed_bfloat16") == ["PRC201", "PRC102"]
    assert codes("--exclude", "old") == codes("--exclude", "./old/a.py") == []
    (tmp_path / "ci.toml").write_text('assume-policy = "mixed_float16"\nexclude = ["old/*"]')
    (tmp_path / "tool.toml").write_text('[tool.precision-lint]\nignore = ["PRC1"]')
    assert codes("--config", "ci.toml") == ["PRC201"]
    assert codes("--config", "tool.toml") == []


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--config", "absent.toml"], "absent.toml: cannot read it"),
        (["--config", "other.toml"], "other.toml: it has no `[tool.precision-lint]` table"),
        (["--config", "a.py"], "a.py: not valid TOML"),
        (["--assume-policy", "fp16"], "'fp16' is not one of 'mixed_float16'"),
    ],
)
def test_a_bad_flag_is_an_error(tmp_path: Path, flags: list[str], error: str) -> None:
    result = lint(project(tmp_path, {"a.py": LEGACY, "other.toml": "[tool.ruff]"}), *flags)
    assert result.returncode == 2 and error in result.stderr
