"""Finds the definitions that are handed to another module, as to a registry."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from precision_lint.workspace.workspace import Workspace


class Registrant(NamedTuple):
    """A definition that is handed to another module, as to a registry, with these keys."""

    path: Path
    name: str
    keys: tuple[str, ...]


def by_home(workspace: Workspace, files: Iterable[Path]) -> dict[Path, tuple[Registrant, ...]]:
    """For each module, what these files hand to it."""
    found: dict[Path, list[Registrant]] = {}
    for path in files:
        registrations = workspace.outline(path).registrations
        homes = {
            each: [*_homes(workspace, path, each)] for each in {r.through for r in registrations}
        }
        for name, through, keys in registrations:
            for home in homes[through]:
                found.setdefault(home, []).append(Registrant(path, name, keys))
    return {home: tuple(registrants) for home, registrants in found.items()}


def _homes(
    workspace: Workspace, path: Path, through: tuple[str, ...], depth: int = 0
) -> Iterator[Path]:
    """The module of the project that defines a dotted name."""
    if not through or depth > 8 or path not in workspace.digests:
        return
    outline = workspace.outline(path)
    for statement in outline.imports:
        size = statement.bound.count(".") + 1
        star = statement.member == "*"
        if star or statement.bound == ".".join(through[:size]):
            sources = workspace.sources(path, statement)
            rest = through if star else through[size:]
            if sources and statement.member and not star and sources[-1].stem != statement.member:
                is_package = sources[-1].parent.name == statement.member
                rest = rest if is_package else (statement.member, *rest)
            while (
                sources and rest and (inner := workspace.resolver.submodule(sources[-1], rest[0]))
            ):
                sources, rest = [inner], rest[1:]
            yield from _homes(workspace, sources[-1], rest, depth + 1) if sources else ()
            if not star:
                return
    if any(key == ("", through[0]) for key, _ in outline.definitions):
        yield path
