"""What is ignored, compared with the real Git."""

from __future__ import annotations

import os
from pathlib import Path

import pytest
from scratch import WITHOUT_OVERRIDE, execute, git, project

from precision_lint.config.discovery import walk

FILES = dict.fromkeys(["a.py", "x/a.py", "x/b.py", "x/y/a.py", "x/y/z/b.py", "y/é b.py"], "")


@pytest.fixture(autouse=True)
def no_user_settings(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


def walked(top: Path) -> set[str]:
    return {path.relative_to(top).as_posix() for path in walk(top)}


def checkout(root: Path, ignore: str, *tracked: str) -> Path:
    git(project(root, {**FILES, ".gitignore": ignore}), "init")
    git(root, "add", "--force", ".gitignore", *tracked)
    return root


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("x/**", "!*.py"),
        ("x/**\n!x/**/", "!b.py"),
        ("*\n!*/\n!a.py", ""),
        ("/*\n!/x\nb.py  ", ""),
        ("a.py", "!y/"),
        ("x/\n!x/a.py", "!*"),
        ("y\n!x/y", "/b.py"),
        ("x/**/a.py\na.py/", "**/z/"),
    ],
)
def test_patterns_mean_what_they_do_to_git(tmp_path: Path, outer: str, inner: str) -> None:
    project(tmp_path, {**FILES, ".gitignore": outer, "x/.gitignore": inner})
    outside = walked(tmp_path)
    git(tmp_path, "init")
    listed = git(tmp_path, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    assert outside == walked(tmp_path) == FILES.keys() & listed


def test_tracked_files_count_unless_deleted(tmp_path: Path) -> None:
    checkout(tmp_path, "x/\ny/", "x/y/a.py", "x/b.py")
    (tmp_path / "x/b.py").unlink()
    assert walked(tmp_path) == {"a.py", "x/y/a.py"}


def test_an_ignored_folder_that_is_named_is_searched(tmp_path: Path) -> None:
    checkout(tmp_path, "x/", "x/b.py")
    (tmp_path / "x/.gitignore").write_text("b.py")
    assert walked(tmp_path / "x") == {"a.py", "b.py", "y/a.py"}
    assert walked(tmp_path / "x/y") == {"a.py"}


@pytest.mark.parametrize("submodule", [True, False])
def test_an_inner_repository_answers_for_itself(tmp_path: Path, submodule: bool) -> None:
    checkout(tmp_path, "*.py\nhidden/")
    checkout(tmp_path / "hidden", "")
    git(checkout(tmp_path / "lib/inner", "x/\ny/", "x/b.py"), "commit", "-m", "Start")
    if submodule:
        git(tmp_path, "submodule", "add", "./lib/inner", "lib/inner")
        git(tmp_path, "submodule", "absorbgitdirs")
    assert walked(tmp_path) == {"lib/inner/a.py", "lib/inner/x/b.py"}


@pytest.mark.parametrize("trouble", ["missing", "refusing"])
def test_without_git_the_patterns_decide(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, trouble: str
) -> None:
    checkout(tmp_path, "x/\ny/", "x/a.py")
    if trouble == "missing":
        monkeypatch.setenv("PATH", str(tmp_path))
    else:
        git(tmp_path, "config", "core.repositoryformatversion", "99")
    assert walked(tmp_path) == {"a.py"}


def test_a_hooks_variables_do_not_mislead(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    checkout(tmp_path, "*.py", "x/a.py")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "another"))
    assert walked(tmp_path / "x") == {"a.py"}


def test_the_repository_cannot_start_a_program(tmp_path: Path) -> None:
    checkout(tmp_path, "*.py", "x/a.py")
    git(tmp_path, "config", "core.fsmonitor", "touch ran; false")
    assert walked(tmp_path / "x") == {"a.py"} and not (tmp_path / "ran").exists()
    git(tmp_path, "ls-files", "--others")
    assert (tmp_path / "ran").exists()


def test_a_folder_that_cannot_be_read_is_an_error_unless_ignored(tmp_path: Path) -> None:
    checkout(tmp_path, "/y/")
    for name in ("y", "x/y"):
        (tmp_path / name).chmod(0)
    plain = [part.replace("override", "override,-dac_read_search") for part in WITHOUT_OVERRIDE]
    result = execute([*plain, "precision-lint"], tmp_path)
    for name in ("y", "x/y"):
        (tmp_path / name).chmod(0o700)
    assert result.returncode == 2
    assert result.stderr.count("error: ") == 1 and "x/y: Permission denied" in result.stderr
