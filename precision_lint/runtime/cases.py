"""Finds what there is to verify in a folder."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from precision_lint.config import discovery, table
from precision_lint.config.settings import Target
from precision_lint.config.targets import Targets
from precision_lint.engine.registry import CATALOGUE
from precision_lint.runtime import recognising
from precision_lint.runtime.programs import Program, in_folder, is_environment
from precision_lint.runtime.results import VerifyError

Goal = Literal[Target, "pytorch"]
"""What the migrated code runs on."""


class Case(NamedTuple):
    """An original and its migration for each target; None stands for what `--fix` makes of it."""

    name: str
    original: Program
    migrated: Mapping[Goal, Program | None]
    has_default_target: bool = False


def goals(program: Program, targets: Sequence[Target]) -> tuple[Goal, ...]:
    """A target chooses between versions of Keras, so it says nothing about a PyTorch script."""
    if own := recognising.running(program).target:
        return (own,)
    return tuple(targets) or (default_target(program.script),)


def default_target(script: Path) -> Target:
    """The target that the linter would choose."""
    root = discovery.marked_root(script.parent) or script.parent
    try:
        settings = table.merged(root, table.nearest(root, CATALOGUE), table.Flags(), CATALOGUE)
    except table.ConfigError as error:
        raise VerifyError(str(error)) from None
    return Targets(settings).choose(script, script.read_bytes()).target


def discover(folder: Path, targets: Sequence[Target] = (), args: Sequence[str] = ()) -> list[Case]:
    """Every case at or below `folder`, once for each row of its `args.txt`."""
    folder = folder.resolve()
    cases = []
    for place, original, migrated in _layouts(folder, targets):
        name = place.relative_to(folder).as_posix() if place != folder else folder.name
        for row in _rows(original.parent, place):
            arguments = (*row, *args)
            programs = {t: in_folder(p, arguments) if p else None for t, p in migrated.items()}
            cases.append(Case(shlex.join([name, *row]), in_folder(original, arguments), programs))
    return cases


def _layouts(
    folder: Path, targets: Sequence[Target]
) -> Iterator[tuple[Path, Path, dict[Goal, Path | None]]]:
    def side(name: str) -> Path | None:
        paths = (folder / f"{name}.py", folder / name / "main.py")
        return next((path for path in paths if path.is_file()), None)

    def to_migrate(script: Path) -> dict[Goal, Path | None]:
        return dict.fromkeys(goals(in_folder(script), targets))

    if before := side("before"):
        names: tuple[Goal, ...] = get_args(Goal)
        given: dict[Goal, Path | None] = {t: side(t) for t in names if side(t)}
        wanted = {t: path for t, path in given.items() if not targets or t in targets}
        if wanted or not given:
            yield folder, before, wanted or to_migrate(before)
    elif (folder / "main.py").is_file():
        yield folder, folder / "main.py", to_migrate(folder / "main.py")
    elif not (folder / "before").is_dir():
        for script in _scripts(folder):
            yield script, script, to_migrate(script)
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not (child.is_symlink() or _is_skipped(child)):
                yield from _layouts(child, targets)


def _is_skipped(folder: Path) -> bool:
    package = (folder / "__init__.py").exists()
    return package or folder.name.startswith(".") or is_environment(folder)


def _scripts(folder: Path) -> list[Path]:
    """The Python files here that none of the others imports."""
    files = sorted(path for path in folder.glob("*.py") if path.is_file())
    text = "\n".join(path.read_text(errors="replace") for path in files)
    imported = set(re.findall(r"(?m)^\s*(?:from|import)\s+(\w+)", text))
    return [f for f in files if f.stem not in {"__init__", "conftest", "setup", *imported}]


def _rows(script_folder: Path, place: Path) -> list[list[str]]:
    for path in (place / "args.txt", script_folder / "args.txt"):
        if path.is_file() and place.is_dir():
            try:
                return [shlex.split(row) for row in path.read_text().splitlines()] or [[]]
            except ValueError as error:
                raise VerifyError(f"{path}: {error}") from None
    return [[]]
