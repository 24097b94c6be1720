"""Reads the fixtures, and runs the engine on them in this process."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scratch import REPOSITORY, project

from precision_lint.config.settings import Settings, Target
from precision_lint.engine.linting import run
from precision_lint.source.diagnostics import Diagnostic

FIXTURES = REPOSITORY / "tests" / "fixtures"
TARGETS: tuple[Target, ...] = ("keras2", "keras3")
FAMILIES = ("PRC1", "PRC2", "PRC3", "PRC4")


class Linted(NamedTuple):
    """The findings that remain, the files as they would be written, and the errors."""

    root: Path
    diagnostics: list[Diagnostic]
    files: dict[str, bytes]
    errors: list[str]

    @property
    def codes(self) -> set[str]:
        return {found.code for found in self.diagnostics}

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def report(self, only: str | None = None) -> list[str]:
        """One entry for each finding, with its reason if the fix was refused."""
        entries = []
        for found in self.diagnostics:
            if only in (None, self.name(found.path)):
                safety = found.fix.applicability if found.fix else "no fix"
                place = f"{self.name(found.path)}:{found.start.row}:{found.start.column}"
                reason = found.help.partition("Not fixed: ")[2]
                refusal = f"\n    not fixed: {reason}" if reason else ""
                entries.append(f"{place}: {found.code} [{safety}] {found.message}{refusal}")
        return entries


def lint_folder(
    root: Path, names: Iterable[str] | None = None, *, fix: bool = False, **settings: Any
) -> Linted:
    """Lint the named files of a project, or all. Nothing is written, and by default not cached."""
    files = read_folder(root)
    paths = [root / name for name in names or files]
    outcome = run(
        paths,
        Settings(root, **{"cache": False, "jobs": 1, "select": FAMILIES, **settings}),
        fix=fix,
    )
    for batch in outcome.batches:
        for change in batch.changes:
            files[change.after.path.relative_to(root).as_posix()] = change.after.data
    ordered = sorted(outcome.diagnostics, key=lambda d: (d.path, d.start[:2], d.code, d.message))
    return Linted(root, ordered, files, outcome.errors)


def lint_files(
    files: Mapping[str, str | bytes],
    target: str,
    names: Iterable[str] | None = None,
    *,
    fix: bool = False,
    **settings: Any,
) -> Linted:
    """Lint `files` as a project of their own, with unsafe fixes, and expect no error."""
    chosen = {"torch_version": "2.4"} if target == "pytorch" else {"target": target}
    with tempfile.TemporaryDirectory() as folder:
        root = project(Path(folder).resolve(), files)
        result = lint_folder(root, names, fix=fix, unsafe_fixes=True, **chosen | settings)
    assert result.errors == [], result.errors
    return result


def targets_of(files: Mapping[str, bytes]) -> tuple[str, ...]:
    """A case that imports PyTorch and nothing of Keras has one target."""
    imported = set(
        re.findall(rb"(?m)^\s*(?:from|import) (?:\w+, )*(\w+)", b"\n".join(files.values()))
    )
    is_torch = imported & {b"torch", b"apex"} and not imported & {b"keras", b"tensorflow"}
    return ("pytorch",) if is_torch else TARGETS


def read_folder(folder: Path) -> dict[str, bytes]:
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.name != "pyproject.toml" and "__pycache__" not in file.parts
    }


def stored_fix(case: str, target: Target) -> dict[str, bytes] | None:
    """What a case expects of the fix, under the names of its input; None for no change."""
    folder = FIXTURES / case
    if (folder / target).is_dir():
        return read_folder(folder / target)
    return {
        f"before{file.suffix}": file.read_bytes() for file in folder.glob(f"{target}.*")
    } or None
