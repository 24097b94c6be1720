"""Gathers what a project's files say about its Keras."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from precision_lint.config import dependencies, discovery, launchers, version_evidence
from precision_lint.config.settings import Settings

Extract = Callable[[Path, bytes], Any]
Reader = Callable[[Extract, Path], Any]
"""Applies a function to a file's path and bytes, or recalls the result. It may raise `OSError`."""


class Evidence(NamedTuple):
    """Files are named from the project's root."""

    signals: dict[str, str]
    """For each key of `version_evidence.TARGET_OF` that holds somewhere, the first such file."""
    requirements: dict[str, dependencies.Verdicts]


def _from_disk(extract: Extract, path: Path) -> Any:
    return extract(path, path.read_bytes())


def gather(settings: Settings, code: Iterable[Path], reader: Reader = _from_disk) -> Evidence:
    """`code` are the project's modules. A project nested in this one has no say in it."""
    root, root_of = settings.root, cache(discovery.marked_root)

    def read(extract: Extract, paths: Iterable[Path]) -> Iterator[tuple[Path, Any]]:
        for path in paths:
            with suppress(OSError):
                if result := reader(extract, path):
                    yield path, result

    def is_ours(path: Path) -> bool:
        return root_of(path.parent) in (root, None)

    def name(path: Path) -> str:
        return os.path.relpath(path, root).replace(os.sep, "/")

    listed = read(dependencies.verdicts, filter(is_ours, dependencies.files(root)))
    requirements = {name(path): found for path, found in listed}
    if settings.target:
        return Evidence({}, requirements)
    others = _other_files(settings)
    notebooks = [path for path in others if path.suffix == ".ipynb"]
    starters = (path for path in others if path.suffix not in discovery.LINTED_SUFFIXES)
    signals: dict[str, str] = {}
    for path, _ in read(launchers.sets_variable, starters):
        if is_ours(path):
            signals.setdefault(version_evidence.SETS_VARIABLE, name(path))
    for path, hinted in read(version_evidence.hints_in, sorted([*code, *notebooks], key=str)):
        if not signals.keys() >= set(hinted) and is_ours(path):  # Only then is it worth parsing.
            for _, done in read(version_evidence.signals_in, [path]):
                signals = dict.fromkeys(done, name(path)) | signals
    return Evidence(signals, requirements)


def _other_files(settings: Settings) -> list[Path]:
    """Notebooks and launchers, and the root's `.env` files, which Git usually ignores."""
    suffixes, prefixes = (".ipynb", *launchers.SUFFIXES), launchers.PREFIXES
    found = {
        path
        for path in settings.root.glob("*" if settings.members else ".env*")
        if path.name.startswith(prefixes) or path.name.endswith(launchers.SUFFIXES)
        if os.path.isfile(path)
    }
    for folder in filter(os.path.isdir, settings.members or (settings.root,)):
        found.update(discovery.walk(folder, suffixes, prefixes=prefixes))
    return sorted(found, key=str)
