"""Which files are linted, and which project each belongs to."""

from __future__ import annotations

from pathlib import Path

import pytest
from scratch import project

from precision_lint.config.discovery import project_files
from precision_lint.config.projects import Project, discover
from precision_lint.config.table import Flags
from precision_lint.engine.registry import CATALOGUE


def found(*paths: Path) -> list[Project]:
    errors: list[str] = []
    projects = discover(paths, Flags(), CATALOGUE, errors)
    assert errors == []
    return projects


def relative(files: list[Path], root: Path) -> set[str]:
    return {file.relative_to(root).as_posix() for file in files}


def test_ignored_files_and_environments_are_skipped(tmp_path: Path) -> None:
    kept = {"a.py", "my book.ipynb", "src/keep_gen.py", "src/top.py", "src/venv/b.py"}
    skipped = {"top.py", "out/c.py", "src/x_gen.py", "src/private.py", "env/lib/d.py", "m.json"}
    skipped |= {".ipynb_checkpoints/e.ipynb", "conda/conda-meta/history", "conda/f.py"}
    files = dict.fromkeys(kept | skipped | {"env/pyvenv.cfg"}, "")
    files[".gitignore"] = "\ufeff/top.py\r\nout/\r\n!\r\n*_gen.py\r\n"
    files["src/.gitignore"] = "!keep_gen.py\n"
    files[".git/info/exclude"] = "private.py\n"
    project(tmp_path, files)
    assert relative(found(tmp_path)[0].files, tmp_path) == kept
    assert relative(found(tmp_path / "src")[0].files, tmp_path) == {n for n in kept if "/" in n}
    assert relative(found(tmp_path / "out")[0].files, tmp_path) == {"out/c.py"}
    assert relative(found(tmp_path / "top.py")[0].files, tmp_path) == {"top.py"}


@pytest.mark.parametrize(
    "pattern",
    ["old", "old/", "src/old", "./src/old/*.py", "/src/old", "src/**/old/**", "**/old", "b.*"],
)
def test_excluded_files_are_indexed_but_never_linted(tmp_path: Path, pattern: str) -> None:
    root = project(
        tmp_path / "old [1]", {"a.py": "", "src/old/b.py": ""}, f'exclude = ["{pattern}"]'
    )
    [only] = found(root, root / "src/old/b.py")
    assert relative(only.files, root) == {"a.py"}
    assert relative(project_files(only.settings), root) == {"a.py", "src/old/b.py"}


def test_a_nested_project_has_its_own_root_and_inherits_the_configuration(tmp_path: Path) -> None:
    files = dict.fromkeys(["a.py", "sub/setup.py", "sub/b.py", "sub/gen/c.py"], "")
    project(tmp_path, files, 'target = "keras3"\nexclude = ["sub/gen"]')
    outer, inner = found(tmp_path)
    assert (outer.settings.root, inner.settings.root) == (tmp_path, tmp_path / "sub")
    assert inner.settings.target == "keras3"
    assert relative(inner.files, tmp_path) == {"sub/b.py", "sub/setup.py"}


def test_without_a_root_the_paths_given_are_the_project(tmp_path: Path) -> None:
    project(tmp_path, dict.fromkeys(["a.py", "other.py", "pkg/__init__.py", "pkg/b.py"], ""))
    (tmp_path / "pyproject.toml").unlink()
    [single] = found(tmp_path / "a.py")
    assert project_files(single.settings) == [tmp_path / "a.py"]
    [package] = found(tmp_path / "pkg")
    assert package.settings.root == tmp_path
    assert relative(project_files(package.settings), tmp_path) == {"pkg/__init__.py", "pkg/b.py"}


def test_links_count_once_and_cannot_loop(tmp_path: Path) -> None:
    project(tmp_path, {"a.py": ""})
    (tmp_path / "link.py").symlink_to("a.py")
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / "dangling.py").symlink_to("gone.py")
    assert found(tmp_path, tmp_path / "loop/link.py")[0].files == [tmp_path / "a.py"]
    errors: list[str] = []
    assert discover([tmp_path / "dangling.py"], Flags(), CATALOGUE, errors) == []
    assert errors == [f"{tmp_path / 'dangling.py'}: the link to gone.py leads nowhere"]
