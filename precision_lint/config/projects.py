"""Sorts the paths that a user names into projects, each with its settings and files."""

import os
import stat
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from precision_lint.config import discovery
from precision_lint.config.selection import Catalogue
from precision_lint.config.settings import Settings
from precision_lint.config.table import ConfigError, Flags, merged, nearest, read


class Project(NamedTuple):
    """Files that share a root, and so an index and a configuration."""

    settings: Settings
    files: list[Path]
    baseline: Path | None


def discover(
    paths: Sequence[Path], flags: Flags, rules: Catalogue, errors: list[str]
) -> list[Project]:
    """Find the files at or below `paths`. What cannot be read is added to `errors`."""

    def report(error: OSError) -> None:
        errors.append(f"{error.filename}: {error.strerror}")

    named: list[Path] = []
    files: set[Path] = set()
    for path in paths:
        try:
            mode = os.stat(path).st_mode
        except OSError as error:
            if os.path.islink(path):
                error.strerror = f"the link to {os.readlink(path)} leads nowhere"
            report(error)
            continue
        if stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            path = path.resolve()
            named.append(path)
            files.update(discovery.walk(path, on_error=report) if stat.S_ISDIR(mode) else [path])
        else:
            errors.append(f"{path}: not a regular file; pass `-` to read standard input")
    return grouped(files, named, flags, rules, errors)


def grouped(
    files: Iterable[Path], named: Sequence[Path], flags: Flags, rules: Catalogue, errors: list[str]
) -> list[Project]:
    """Group resolved files by root, and drop excluded ones. `named` are the paths given."""
    root_of = cache(discovery.marked_root)
    by_root: dict[Path | None, list[Path]] = {}
    for file in sorted(files):
        by_root.setdefault(root_of(file.parent), []).append(file)

    given = flags.config and read(flags.config, rules, named=True)
    if flags.config and not given:
        raise ConfigError(f"{flags.config}: it has no `[tool.precision-lint]` table")
    projects = []
    for root, group in by_root.items():
        members: tuple[Path, ...] = ()
        if root is None:
            folders = {path for path in named if path.is_dir() and root_of(path) is None}
            others = [file for file in group if folders.isdisjoint(file.parents)]
            members = (*sorted(folders), *others)
            root = discovery.loose_root(members)
        try:
            table = given or nearest(root, rules)
        except ConfigError as error:
            errors.append(str(error))
            continue
        settings = merged(root, table, flags, rules)._replace(members=members)
        included = [file for file in group if not discovery.is_excluded(file, settings)]
        if included:
            projects.append(Project(settings, included, flags.baseline or table.baseline))
    return projects
