"""Runs each import and postponed definition once, and shares the result between entry points.

A result is *private* if it came out in a way that holds for one entry point only: it read a
setting, recorded an event, or used something that the entry point has changed.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, cast

from precision_lint.interpreter.machine import Dependencies, Machine
from precision_lint.interpreter.objects import (
    Class,
    Frame,
    Function,
    Instance,
    Mapping,
    Postponed,
    Seq,
    held_by,
)
from precision_lint.interpreter.state import State
from precision_lint.interpreter.values import Cells, Marker, Unknown, Value
from precision_lint.workspace.modules import Module


class Result(NamedTuple):
    value: Value
    recording: Dependencies


class Sharing:
    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._shared: dict[Hashable, Result] = {}
        self._in_use: dict[Hashable, Result] = {}
        self._frames: dict[int, Frame] = {}
        self._replaced: set[Module] = set()
        """The modules whose top level this entry point ran for itself."""
        self._journal: list[tuple[Cells, Hashable, Value | None]] = []

    def modules(self, wanted: Callable[[Module], bool] = bool) -> set[Module]:
        """Those that the shared imports and definitions of the wanted modules rest on."""
        found: set[Module] = set()
        for key, (_, made) in self._shared.items():
            if wanted(key.site.module if isinstance(key, Postponed) else cast("Module", key)):
                found |= made.files
        return found

    def forget(self, stale: set[Module]) -> None:
        self._shared = {
            key: result
            for key, result in self._shared.items()
            if stale.isdisjoint(result.recording.files)
        }
        self._frames = {key: f for key, f in self._frames.items() if f.module not in stale}

    def reset(self) -> None:
        """Take back all that an entry point did to what is shared."""
        for cells, key, old in reversed(self._journal):
            if old is None:
                cells.pop(key, None)
            else:
                cells[key] = old
            if frame := self._frames.get(id(cells.home)):
                frame.private = False
        self._journal, self._in_use, self._replaced = [], {}, set()
        self._vm.private_modules = set()

    def adopt(self, frame: Frame, value: Value) -> None:
        """Take a module that the entry point runs itself."""
        recording = Dependencies("import", None)
        recording.owner, recording.private, recording.modules = frame, True, {frame.module}
        self._in_use[frame.module] = Result(value, recording)
        self._make_private(frame)

    def _make_private(self, frame: Frame) -> None:
        frame.private = True
        self._replaced.add(frame.module)
        self._vm.private_modules.add(frame.module)

    def mark_modified(self, cells: Cells, key: Hashable) -> None:
        if self._vm.recording.in_layer:
            return
        self._vm.needs_context()
        self._journal.append((cells, key, cells.get(key)))
        if frame := self._frames.get(id(cells.home)):
            frame.private = True
            self._vm.private_modules.add(frame.module)

    def is_disturbed(self, item: Unknown) -> bool:
        frame = self._frames.get(id(item.home))
        return bool(frame and frame.private and item.cells is not None)

    def once(
        self, key: Hashable, frame: Callable[[], Frame], start: Callable[[Frame], Any]
    ) -> Value:
        """`start` gives what stands for the result meanwhile, and the work that gives it.

        The key is a module, for its top level, or a postponed definition.
        """
        vm, is_module = self._vm, isinstance(key, Module)
        result = self._in_use.get(key)
        if result is None:
            result = self._shared.get(key)
            changed = vm.private_modules - {key} if is_module else self._replaced
            if result is None or not changed.isdisjoint(result.recording.modules):
                result = self._compute(key, frame(), start)
            self._in_use[key] = result
        made = result.recording
        if made.private and not is_module:
            vm.needs_context()
        vm.recording.modules |= made.modules
        vm.recording.ran |= made.ran
        if made.observations:
            vm.recording.observations.update(made.observations)
        return result.value

    def _compute(self, key: Hashable, frame: Frame, start: Callable[[Frame], Any]) -> Result:
        vm, is_module = self._vm, isinstance(key, Module)
        saved = vm.recording, vm.state, vm.stack, vm.dry_run, vm.decorating, vm.settings
        outer = vm.recording
        recording = Dependencies("import", outer, outer.home)
        recording.modules.add(frame.module)
        recording.born, recording.owner = -1, frame if is_module else None
        meanwhile, work = start(frame)
        self._in_use[key] = Result(meanwhile, recording)
        vm.recording, vm.state, vm.stack = recording, State(vm.mark_modified), []
        vm.state.clock, vm.dry_run, vm.decorating = saved[1].clock, None, False
        # It is run on first use, but really ran before any loop or layer that uses it.
        around = vm.building, vm.asides, vm.iterations
        vm.building, vm.asides, vm.iterations = False, 0, ()
        try:
            if frame.private and not is_module:
                vm.needs_context()
            frame.is_importing |= is_module
            result = Result(work(), recording)
        finally:
            saved[1].clock = vm.state.clock
            outer.modules |= recording.modules
            vm.evaluations += recording.work
            vm.building, vm.asides, vm.iterations = around
            vm.recording, vm.state, vm.stack, vm.dry_run, vm.decorating, vm.settings = saved
            frame.is_importing &= not is_module
            del self._in_use[key]
        if is_module:
            _mark_registries(frame)
        if recording.private:
            vm.needs_context()
            outer.made += recording.made
            outer.entered |= recording.entered
            if is_module:
                self._make_private(frame)
        elif frame.is_importing:  # It is shared with the rest of its module, if that is.
            assert isinstance(key, Postponed)
            key.value = result.value
        else:
            self._frames[id(frame.cells)] = frame
            _publish(frame.cells, frame.cells.values() if is_module else [result.value])
            frame.cells.home = frame.cells
            self._shared[key] = result
            recording.home = None  # It outlives this version of the module that first needed it.
        return result


def _mark_registries(frame: Frame) -> None:
    values = list(frame.cells.values())
    for _ in range(2):  # The container may be a field of a `Registry`.
        holders = [item for value in values for item in value.items if type(item) is Instance]
        for item in (item for value in values for item in value.of(Instance)):
            if (
                item.exactly() == ()
                if isinstance(item, Seq)
                else type(item) is Mapping and not item.cells
            ):
                item.registry = item.registry or frame.module
        values = [value for holder in holders for value in holder.cells.values()]


def _publish(home: Cells, values: Iterable[Value]) -> None:
    """Mark all that a module made as shared, so that writes to it are noticed."""
    pending = [part for value in values for part in _parts(value)]
    for item in pending:
        held = [item.value] if isinstance(item, Postponed) and item.value else held_by(item)
        if isinstance(item, Unknown | Function | Class):
            if item.home is not None or type(item) is Marker:
                continue
            item.home = home
            cells = [vars(item).get("cells"), getattr(item, "remembers", None)]
            if isinstance(item, Function):
                held = [*(item.defaults or {}).values(), *filter(None, [item.setter])]
                frame = item.closure
                while frame.parent is not None:
                    cells.append(frame.cells)
                    frame = frame.parent
            elif isinstance(item, Unknown):
                pending += [item.parent, *(item.derived or {}).values()]
            else:
                pending += item.methods
            for found in cells:
                if found is not None:
                    found.born, found.home = -1, home
                    held += found.values()
        pending += [part for value in held for part in _parts(value)]


def _parts(value: Value) -> list[object]:
    return [*value.items, *(question for _, c in value.options for question, _ in c)]
