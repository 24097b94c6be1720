"""Decides under which of a project's modes each file's layers are checked without a caller.

A policy or a region holds for whatever runs under it, so it is lent to every file. A cast concerns
one model, and is lent only to the files that its script imports, by a statement or by name.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from precision_lint.engine import trainer_configs
from precision_lint.frameworks.base import Framework
from precision_lint.interpreter.survey import Group
from precision_lint.tensors.dtypes import PolicyRef, is_cast
from precision_lint.workspace.modules import Position, site_at
from precision_lint.workspace.workspace import Workspace

_Place = tuple[Path, Position]
"""A site is made only when it is needed, since a module may be released in between."""


class ProjectModes:
    def __init__(self, workspace: Workspace, framework: Framework, groups: Sequence[Group]) -> None:
        self._workspace, self._assumed = workspace, workspace.settings.assume_policy
        self._first: dict[str, _Place] = {}
        self._nearest: dict[Path, dict[str, _Place]] = {}
        """For a file, the nearest setter of each mode that imports it."""
        self._configured: dict[str, PolicyRef] = {}
        self.knows_trainers = bool(self._assumed)
        """Whether the user, a config file or the code that makes a trainer gives a mode."""
        for group in () if self._assumed else groups:
            setters = list(self._setters(framework, group))
            self._first = dict(setters[::-1]) | self._first
            self._spread(group, setters)
            self.knows_trainers |= any(path in group.unread for _, (path, _) in setters)
        if not self._assumed and any(group.unread for group in groups):
            workspace.looked_around = True
            self._configured = {m.name: m for m in trainer_configs.modes(workspace, framework)}
            self.knows_trainers |= bool(self._configured)
        found = sorted({*self._first, *self._configured})
        self.names = [self._assumed] if self._assumed else framework.vocabulary.main_modes(found)

    def of(self, path: Path) -> list[PolicyRef]:
        """Each mode with a place where it is set."""
        if self._assumed:
            return [PolicyRef(self._assumed)]
        near, found = self._nearest.get(path, {}), []
        for name in self.names:
            is_lent = not is_cast(name)
            if place := near.get(name) or (is_lent and self._first.get(name)):
                site = site_at(self._workspace.module(place[0]), place[1])
                found.append(PolicyRef(name, site, project_wide=True))
            elif name in self._configured:
                found.append(self._configured[name])
        return found

    def _setters(self, framework: Framework, group: Group) -> Iterator[tuple[str, _Place]]:
        workspace = self._workspace
        for path in group.mode_setters:
            key = f"modes {framework.name} {workspace.digests[path]}"
            if (stored := workspace.cache.get(key)) is None:
                modes = framework.modes_in(workspace.module(path))
                stored = tuple((mode.name, mode.site.position) for mode in modes if mode.site)
                workspace.cache.put(key, stored)
            yield from ((name, (path, position)) for name, position in stored)

    def _spread(self, group: Group, setters: Sequence[tuple[str, _Place]]) -> None:
        files = group.graph.files
        imported: dict[Path, list[Path]] = {}
        for path, importers in zip(files, group.graph.importers, strict=True) if setters else ():
            for number in importers:
                imported.setdefault(files[number], []).append(path)
        pending = [(place[0], name, place) for name, place in setters]
        for path, name, place in pending:
            if name not in (near := self._nearest.setdefault(path, {})):
                near[name] = place
                pending += [(other, name, place) for other in imported.get(path, ())]
