"""Runs import statements. A module of the project is run when something in it is first needed."""

import ast
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path

from precision_lint.interpreter import definitions, scopes
from precision_lint.interpreter.import_effects import Effect
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Frame, Imported, Postponed, ProjectModule
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.sharing import Sharing
from precision_lint.interpreter.values import NONE, Value, const, one, unknown
from precision_lint.workspace.modules import Module, Site


def statement(vm: Machine, node: ast.Import | ast.ImportFrom, frame: Frame) -> bool:
    module = frame.module
    key = node, vm.vocabulary.name
    effect: Effect | None = module.memo.get(key)
    if effect is None:
        effect = module.memo[key] = Effect(vm.workspace.resolver, vm.vocabulary, module.sites[node])
    vm.imported(effect.paths)
    for api in effect.versioned:
        scopes.note_reference(vm, api, api.origin or module.top)
    if effect.star is not None:
        frame.cells.setdefault(scopes.STARS, NONE)
        scopes.bind(vm, scopes.STARS, one((effect.star, frame.cells[scopes.STARS])), frame)
    for name, value in effect.bindings:
        scopes.bind(vm, name, value, frame)
    return True


class Modules:
    """The modules of the project, as one entry point sees them."""

    def __init__(self, vm: Machine, sharing: Sharing) -> None:
        self._vm, self._sharing = vm, sharing
        self._imports: list[tuple[list[Path], dict[Hashable, Value]]] = []
        """What the entry point has imported, and under which settings."""
        self._resolving: set[Imported] = set()

    def reset(self) -> None:
        self._imports, self._resolving = [], set()

    def imported(self, paths: Sequence[Path]) -> None:
        vm = self._vm
        if paths and vm.recording.kind == "entry":
            if not self._imports or self._imports[-1][1] != vm.settings:
                self._imports.append(([], dict(vm.settings)))
            self._imports[-1][0].extend(paths)
        for path in paths:
            if path in vm.group.acting and vm.is_real_run:
                vm.needs_context()
                self.globals_of(path)

    def blank(self, module: Module, name: str) -> Frame:
        frame = Frame(module, self._vm.state.cells())
        frame.cells.born = -1
        frame.cells["__name__"] = const(name)
        return frame

    def globals_of(self, path: Path) -> Frame | None:
        if path not in self._vm.workspace.digests:
            return None
        module = self._vm.workspace.module(path)
        found = self._sharing.once(module, partial(self.blank, module, path.stem), self._top_level)
        return found.only(Frame)

    def _top_level(self, frame: Frame) -> tuple[Value, Callable[[], Value]]:
        """A module runs under the settings that held when it was imported."""
        vm, path = self._vm, frame.module.path

        def work() -> Value:
            if path not in vm.group.acting:
                current, vm.settings = vm.settings, vm.state.cells()
                vm.settings.update(self._settings_for(path) or current)
                vm.framework.importing()
                vm.execute(frame.module.tree.body, frame)
                return one(frame)
            vm.needs_context()
            vm.state.floor = vm.state.clock = vm.state.clock + 1
            vm.execute(frame.module.tree.body, frame)
            return one(frame)

        return one(frame), work

    def _settings_for(self, path: Path) -> dict[Hashable, Value] | None:
        for paths, settings in self._imports:
            only = len(self._imports) == 1
            if only or path in self._vm.workspace.imported_from(paths):
                return settings
        return None

    def defined_in(self, module: ProjectModule, name: str, site: Site) -> Value | None:
        """An attribute of a module of the project, or None if it has none that can be seen."""
        vm, wanted = self._vm, Imported(module, name)
        inner = vm.workspace.resolver.submodule(module.path, name)
        submodule = None if inner is None else one(ProjectModule(inner))
        frame = None if wanted in self._resolving else self.globals_of(module.path)
        if frame is None:
            return submodule
        value = frame.cells.get(name)
        # In a cycle of imports, a definition must not be kept if it came too early for a name.
        is_early = frame.is_importing and value is None and vm.recording.owner is None
        if frame.private or is_early:
            vm.read_global(frame, name)
        self._resolving.add(wanted)
        try:
            if value is not None and value.options[0][0] != wanted:
                return self.resolved(value.given(vm.state.path), site)
            return submodule or scopes.from_stars(vm, frame, name, site)
        finally:
            self._resolving.discard(wanted)

    def missing(self, module: ProjectModule, name: str, site: Site) -> Value:
        workspace, path = self._vm.workspace, module.path
        if path in workspace.digests and not workspace.outline(path).parses:
            return unknown(Reason(Why.UNREADABLE, None, path))
        return unknown(Reason(Why.UNMODELLED, site, f"`{name}`, whose definition was not found"))

    def resolved(self, value: Value, site: Site) -> Value:
        for item, _ in value.options:
            if type(item) is Imported or type(item) is Postponed:
                return value.map(partial(self._force, site))
        return value

    def _force(self, site: Site, item: object) -> Value:
        if isinstance(item, Imported):
            return self.defined_in(*item, site) or self.missing(*item, site)
        if not isinstance(item, Postponed):
            return one(item)
        vm, node, frame = self._vm, item.site.node, item.frame

        def define() -> Value:
            if isinstance(node, ast.expr):
                return vm.evaluate(node, frame)
            assert isinstance(node, definitions.Definition)
            return definitions.define(vm, node, frame)

        def work() -> Value:
            current, vm.settings = vm.settings, vm.state.cells()
            vm.settings.update(current)
            vm.framework.importing()
            return define()

        if item.value is None and vm.recording.owner is (frame.parent or frame):
            item.value = unknown()
            item.value = define()
        if item.value is not None:
            return item.value
        return self._sharing.once(item, lambda: frame.parent or frame, lambda _: (unknown(), work))
