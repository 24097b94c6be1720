"""Works a call out once for each description of its inputs, whoever makes it.

A summary is made from its key and from nothing else. So it is the same whichever caller asks first,
and the findings do not depend on what was cached. A caller in another file only notes that it asked
for the summary, and `store.py` keeps that as a record of its own.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from precision_lint.interpreter import budgets
from precision_lint.interpreter.events import Observation, Requested
from precision_lint.interpreter.keys import Builder, Code, Describer, ResultDescriber
from precision_lint.interpreter.machine import Action, Dependencies, Machine, NeedsContext
from precision_lint.interpreter.modes import Modes
from precision_lint.interpreter.objects import Args
from precision_lint.interpreter.reasons import Why
from precision_lint.interpreter.semantics import Origins
from precision_lint.interpreter.state import State
from precision_lint.interpreter.store import Store
from precision_lint.interpreter.values import NEVER, Value, unknown
from precision_lint.workspace.cache import digest
from precision_lint.workspace.modules import Module, Site

MAX_NESTING = 48
MAX_KEYS = 8
"""One call gets this many different summaries. Beyond that, its result is unknown."""


class Key(NamedTuple):
    action: Action
    home: Module
    """The module of the function or class that is summarised."""
    of_layer: bool
    """Whether it is the call of a layer, which may construct the layers that it is given."""
    args: Code
    settings: Code
    modes: int
    """How many there are."""

    @property
    def name(self) -> str:
        return digest([self.action.__qualname__, self.home.path, *self[2:]])


class Effects(NamedTuple):
    result: Code
    notes: tuple[tuple[Hashable, Code], ...]


class Contents(NamedTuple):
    """What the store keeps of a summary."""

    effects: Effects
    observations: tuple[Observation, ...]
    entered: frozenset[Site]


class Summary(NamedTuple):
    recording: Dependencies
    effects: Effects | None
    """None if the caller has to do the work itself."""


class Summaries:
    def __init__(self, vm: Machine, store: Store, context: str) -> None:
        """`context` is whatever else a result depends on, such as the target."""
        self._vm, self._store, self._context = vm, store, context
        self.shared: dict[Key, Summary] = {}
        self.private: dict[Key, Summary] = {}
        """Those that hold for the present entry point only."""
        self._requests: dict[Key, tuple[str, str, Effects]] = {}
        self._open: dict[Key, Dependencies] = {}
        self._callers: list[tuple[Key, Site]] = []
        """The calls whose summaries are being worked out."""

    def clear(self) -> None:
        """Forget what is in memory. The store still has what other files asked for."""
        self.shared, self.private, self._requests = {}, {}, {}

    def result(
        self, action: Action, args: Args, site: Site, home: Module, of_layer: bool
    ) -> Value | None:
        """None if the caller has to do the work itself."""
        vm = self._vm
        if (
            vm.dry_run is not None
            or vm.decorating
            or (vm.recording.kind == "import" and not of_layer)
        ):
            return None
        if NEVER in vm.state.path:  # Code that is switched off holds no fault.
            return unknown()
        settings = {str(k): value for k, value in vm.settings.items() if str(k)[0] != "_"}
        leading = [*settings.values(), *vm.framework.own_modes(args.values())]
        describer = Describer(vm, Modes.of(vm, leading), exact=not vm.framework.inside_layer())
        try:
            described = describer.args(args), describer.item(tuple(settings.items()))
        except NeedsContext:
            return None
        vm.recording.work += len(describer.objects)
        key = Key(action, home, of_layer, *described, len(describer.modes))
        # A module that holds its own kind may pass on a list that grows, and so repeat no key.
        earlier = [each for each, place in self._callers if place is site]
        if key in self._open or len(self._open) > MAX_NESTING or len(earlier) > 1:
            first = next((each for each in (key, *earlier) if each in self._open), key)
            return self._stop_recursion(first, site, args)
        asked = vm.recording.keys.setdefault((action, site), set())
        if key not in asked and len(asked) >= MAX_KEYS:
            return vm.stop_short(Why.KEYS, site, args.values())
        asked.add(key)
        if of_layer and not budgets.pays_for(vm, key, home):
            return budgets.refused(vm, args, site)
        is_stored = describer.is_portable and home is not vm.recording.home and not vm.watched
        origins = vm.framework.origins_for(args)
        self._callers.append((key, site))
        try:
            effects = self._requested(key, site, origins) if is_stored else None
            effects = effects or self._included(key, origins)
        finally:
            self._callers.pop()
        if effects is None:
            return None
        return self._apply(effects, Builder(vm, describer.modes, describer.objects, origins), site)

    def _stop_recursion(self, key: Key, site: Site, args: Args) -> Value:
        """What comes of a cycle depends on where it was entered, so none of it is shared."""
        waiting = list(self._open)
        cycle = waiting[waiting.index(key) if key in self._open else 0 :]
        for each in cycle if len(cycle) > 1 else ():
            self._open[each].private = True
        return self._vm.stop_short(Why.RECURSION, site, args.values())

    def _summary(self, key: Key) -> Summary:
        vm = self._vm
        summary = self.private.get(key)
        if summary and all(
            frame.cells.get(name) is value
            for (frame, name), value in summary.recording.reads.items()
        ):
            return summary
        summary = self.shared.get(key)
        if summary is None or self._is_changed_here(summary.recording):
            summary = self._make(key)
            recording = summary.recording
            recording.private |= not vm.private_modules.isdisjoint(recording.modules)
            (self.private if recording.private else self.shared)[key] = summary
        return summary

    def _is_changed_here(self, recording: Dependencies) -> bool:
        asked = (each.name for each in recording.observations if type(each) is Requested)
        private = self._vm.private_modules
        return not private.isdisjoint(recording.modules) or any(map(self._uses_private, asked))

    def _uses_private(self, name: str) -> bool:
        """Whether a stored summary used a module that this entry point has its own version of."""
        private = {str(module.path) for module in self._vm.private_modules}
        return bool(private) and not private.isdisjoint(self._store.files(name))

    def _included(self, key: Key, origins: Origins) -> Effects | None:
        """Take a summary as a part of the present work."""
        made, effects = self._summary(key)
        recording = self._vm.recording
        if effects is not None:
            recording.modules |= made.modules
            recording.ran |= made.ran
            recording.entered |= made.entered
            recording.reads.update(made.reads)
            seen = made.observations
            if origins:
                seen = {self._vm.framework.placed(each, origins): None for each in seen}
            recording.observations.update(seen)
        return effects

    def _requested(self, key: Key, site: Site, origins: Origins) -> Effects | None:
        """Take a summary from the store, which first gets it if need be."""
        request = self._requests.get(key)
        if request is None:
            name = self._context + key.name
            record = self._store.current(name, self.replay)
            if record is None:
                self._keep(name, key)
                record = self._store.current(name)
            if record is None:
                return None
            request = self._requests[key] = name, record.result, self._store.contents(name).effects
        name, result, effects = request
        if self._uses_private(name):
            return None
        self._vm.observe(Requested(site.module.top, name, result, origins))
        return effects

    def _keep(self, name: str, key: Key) -> None:
        made, effects = self._summary(key)
        if effects is not None and not made.private:
            contents = Contents(effects, tuple(made.observations), frozenset(made.entered))
            depends_on = made.modules, made.ran, made.observations
            self._store.keep(name, *depends_on, contents, digest([effects, made.shape]), key)

    def replay(self, name: str, key: Key) -> None:
        if key not in self._open:
            self._keep(name, key)

    def _make(self, key: Key) -> Summary:
        vm = self._vm
        saved = vm.recording, vm.state, vm.settings, vm.stack, vm.frame, vm.iterations, vm.building
        asides, vm.asides = vm.asides, 0
        vm.recording = self._open[key] = recording = Dependencies("summary", vm.recording, key.home)
        recording.born, recording.in_layer = vm.state.clock + 1, vm.framework.inside_layer()
        vm.state, vm.stack, vm.building = State(vm.mark_modified), [], False
        vm.state.clock = vm.state.floor = recording.born
        effects = None
        try:
            inputs = Builder(vm, Modes.fresh(key.modes))
            args, settings = inputs.item(key.args), inputs.item(key.settings)
            vm.settings = vm.state.cells()
            vm.settings.update(settings)
            watched = [x for x in inputs.objects if not (key.of_layer and vm.framework.is_layer(x))]
            before = _contents_of(watched)
            result = key.action(vm, args)
            if _contents_of(watched) == before:
                effects = self._effects(result, inputs)
        except NeedsContext:
            pass
        finally:
            if vm.state.rewind_older(recording.born) and not recording.in_layer:
                effects = None
            vm.evaluations += recording.work
            del self._open[key]
            vm.recording, vm.state, vm.settings, vm.stack, vm.frame, vm.iterations, vm.building = (
                saved
            )
            vm.decorating, vm.asides = False, asides
        recording.forget_working_state()
        return Summary(recording, effects)

    def _effects(self, result: Value, inputs: Builder) -> Effects:
        vm, recording = self._vm, self._vm.recording
        describer = ResultDescriber(vm, inputs)
        code = describer.value(result)
        returned = set(map(id, describer.objects))
        recording.made = [item for item in recording.made if id(item) not in returned]
        vm.finish()
        notes = tuple([(key, describer.item(note)) for key, note in recording.notes.items()])
        recording.private |= not describer.is_portable
        return Effects(code, notes)

    def _apply(self, effects: Effects, builder: Builder, site: Site) -> Value:
        vm, recording = self._vm, self._vm.recording
        result: Value = builder.item(effects.result)
        recording.made += filter(vm.framework.is_layer, builder.objects)
        for key, code in effects.notes:
            if key not in recording.notes:
                vm.note(key, builder.item(code), site)
        return result


def _contents_of(objects: Sequence[Any]) -> list[object]:
    """A call that changes one of its arguments has to be made by its caller."""
    return [(dict(x.cells or ()), [getattr(x, name) for name in x.described_by]) for x in objects]
