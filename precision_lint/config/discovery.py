"""Finds the files to lint, the project that each belongs to, and that project's modules."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from precision_lint.config.settings import Settings
from precision_lint.source import gitignore, patterns

ROOT_MARKERS = ("pyproject.toml", "setup.py", ".git")
LINTED_SUFFIXES = (".py", ".ipynb")

_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
_BUILD_FOLDERS = frozenset({"build", "_build", "dist"})
_SKIPPED_FOLDERS = frozenset(
    {
        *(".bzr", ".git", ".hg", ".svn", ".direnv", ".eggs", ".nox", ".pixi", ".tox", ".venv"),
        *(".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache", "__MACOSX"),
        *("__pycache__", "__pypackages__", "dist-packages", "node_modules", "site-packages"),
    }
)


path_at = lru_cache(maxsize=1 << 16)(Path)
"""A run meets each file several times, and making a path costs more than finding the file."""


def marked_root(folder: Path) -> Path | None:
    """The nearest folder, from `folder` up, that holds `pyproject.toml`, `setup.py` or `.git`."""
    for candidate in (folder, *folder.parents):
        if any(os.path.exists(os.path.join(candidate, name)) for name in ROOT_MARKERS):
            return candidate
    return None


def loose_root(paths: Sequence[Path]) -> Path:
    """The folder that paths in no marked project are imported from."""
    root = Path(os.path.commonpath([p if os.path.isdir(p) else p.parent for p in paths]))
    while os.path.exists(root / "__init__.py") and root.parent != root:
        root = root.parent
    return root


def is_excluded(path: Path, settings: Settings) -> bool:
    """Whether the configuration's `exclude` names this file or one of its folders."""
    return any(patterns.matches(pattern, path, settings.root) for pattern in settings.exclude)


def project_files(settings: Settings) -> list[Path]:
    """Every Python module of a project, excluded ones included, as sorted and resolved paths."""
    files: set[Path] = set()
    for path in settings.members or (settings.root,):
        if os.path.isdir(path):
            files.update(walk(path, (".py",)))
        elif path.suffix.lower() == ".py" and os.path.isfile(path):
            files.add(path)
    return sorted(files, key=str)


def walk(
    top: Path,
    suffixes: tuple[str, ...] = LINTED_SUFFIXES,
    on_error: Callable[[OSError], None] | None = None,
    prefixes: tuple[str, ...] = (),
) -> Iterator[Path]:
    """Yield the resolved files below a resolved folder. Links to folders are not followed.

    A file's name must end in one of `suffixes`, in either case, or begin with one of `prefixes`.
    """
    pending = [(str(top), gitignore.inherited(top, _SKIPPED_FOLDERS))]
    while pending:
        folder, ignores = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError as error:
            if on_error:
                on_error(error)
            continue
        is_project = folder == str(top) or not entries.keys().isdisjoint(ROOT_MARKERS)
        if not is_project and not entries.keys().isdisjoint(_ENVIRONMENT_MARKERS):
            continue
        if ".git" in entries and folder != str(top):
            ignores = gitignore.inherited(Path(folder), _SKIPPED_FOLDERS)
        if ".gitignore" in entries:
            ignores = ignores.extended(folder)
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if name not in _SKIPPED_FOLDERS and not ignores.ignores(entry.path, True):
                    pending.append((entry.path, ignores))
            elif name.lower().endswith(suffixes) or name.startswith(prefixes):
                if ignores.ignores(entry.path, False):
                    continue
                if entry.is_file(follow_symlinks=False):
                    yield path_at(entry.path)
                elif os.path.isfile(entry.path):
                    yield Path(entry.path).resolve()


def every_file(top: Path) -> Iterator[Path]:
    """Ignored files and links too, but no installed package and nothing that a build made."""
    visited = set()
    for folder, folders, files in os.walk(top, followlinks=True):
        here = Path(folder)
        again = here.resolve() in visited
        visited.add(here.resolve())
        foreign = here != top and not _ENVIRONMENT_MARKERS.isdisjoint([*folders, *files])
        built = here != top and here.name in _BUILD_FOLDERS and "__init__.py" not in files
        skipped = again or foreign or built or here.suffix in (".egg-info", ".dist-info")
        folders[:] = [] if skipped else [f for f in folders if f not in _SKIPPED_FOLDERS]
        yield from () if skipped else (here / name for name in files)
