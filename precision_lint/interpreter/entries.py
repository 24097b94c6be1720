"""Runs one file: as a script, then its functions that nothing called, and then its layers.

The first two are the set-up pass, and only a file that handles precision gets them.
"""

import ast
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from precision_lint.interpreter import calls, instances, relevance
from precision_lint.interpreter.events import Reference, RuledOut, Run
from precision_lint.interpreter.interpreter import Interpreter
from precision_lint.interpreter.layers import LayerChecks
from precision_lint.interpreter.machine import Dependencies, DryRun
from precision_lint.interpreter.objects import (
    Args,
    Class,
    Function,
    Imported,
    Instance,
)
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.state import Arm
from precision_lint.interpreter.store import Store
from precision_lint.interpreter.survey import Entry
from precision_lint.interpreter.values import ALWAYS, NONE, Unknown, Value, one
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

CHECK_ALLOWANCE = 1024
"""For a function that builds a model. The parts from other files have checks of their own."""
_SET_UP = ("setUpClass", "setUp", "setup_method", "build")


class Explorer:
    def __init__(self, vm: Interpreter, entry: Entry) -> None:
        self.vm, self.entry = vm, entry
        self.module = vm.workspace.module(entry.path)
        self.runs: list[Run] = []
        self.recording = Dependencies("entry", None)
        self._is_stale = False
        """Whether the script names something stale, which any of its functions may then use."""
        self._begun: set[Site] = set()
        self.is_script = entry.functions is not None
        self.called: set[Site] = set()
        """The functions that the set-up pass called."""

    def still_holds(self, name: str, store: Store) -> bool:
        """Whether the stored result stands, once the summaries of edited files are up to date."""
        self._begin(None)
        self.vm.run = Run(self.module)
        self.vm.framework.start(())
        return store.current(name, self.vm.summaries.replay) is not None

    def explore(self) -> None:
        """Many tests only call a helper that sets float32, which a quick look shows."""
        vm, entry = self.vm, self.entry
        is_script = self.is_script
        if is_script and vm.role(self.module).only_calls and not (entry.assumed or vm.watched):
            self._begin(dry_run := DryRun("setters"))
            self._set_up()
            is_script = not self._is_routine(dry_run, self.runs)
            self.runs[1:], self._begun = [], set()
            if not is_script and not entry.layers:
                return
            self.runs = []
        self._begin(None)
        if is_script:
            self._set_up()
            self.called = set(self.recording.entered)
        else:
            with self._run(None, None):
                vm.framework.start(())
        if entry.layers:
            vm.framework.assume(entry.modes)
            LayerChecks(vm, self.module, self._layer_run).check(entry.layers)

    def _is_routine(self, dry_run: DryRun, runs: list[Run]) -> bool:
        """An import is run in earnest even in a trial, so its events are the run's."""
        events = [*dry_run.events, *(event for run in runs for event in run.events)]
        return all(map(self.vm.framework.is_float32_only, events))

    def _begin(self, dry_run: DryRun | None) -> None:
        vm, earlier = self.vm, self.recording
        vm.begin()
        self.recording, vm.dry_run, vm.root = vm.recording, dry_run, None
        self.recording.home = self.module
        if not vm.watched:
            self.recording.allowance = self.entry.allowance
        self.recording.modules |= {self.module, *earlier.modules}
        self.recording.ran |= {self.module.top, *earlier.ran}

    def _set_up(self) -> None:
        vm, module, dry_run = self.vm, self.module, self.vm.dry_run
        vm.root = module
        with self._run(None, None) as script:
            vm.framework.start(self.entry.assumed)
            frame = vm.modules.blank(module, "__main__")
            vm.sharing.adopt(frame, one(frame))
            vm.execute(module.tree.body, frame)
        self._is_stale = any(isinstance(event, Reference) for event in script.events)
        sets_a_mode = bool(vm.framework.half_policies()) and not self.entry.assumed
        everything = self._is_stale or sets_a_mode or module is vm.watched
        for value in list(frame.cells.values()) if everything else ():
            self._adopt(vm.resolved(value, module.top) if value.has(Imported) else NONE)
        vm.framework.forget_defaults()
        while pending := [f for f in vm.defined.values() if self._waits(f, everything)]:
            for function in sorted(pending, key=self._is_mentioned):
                if self._waits(function, everything):
                    if everything or dry_run or self._is_worth_running(script, function):
                        with vm.state.undone():
                            self._uncalled(script, function, everything)
                    self._begun.add(function.site)

    def _adopt(self, imported: Value) -> None:
        """What a script imports by name and never runs is as much its own as what it defines.

        A layer that handles no set-up is left to the dtype pass, which checks it once for all.
        """
        vm = self.vm
        for item in imported.items:
            code = item.methods if isinstance(item, Class) else [item]
            ours = [each for each in code if isinstance(each, Function)]
            is_layer = any(each.name == vm.vocabulary.hooks[0] and each.owner for each in ours)
            if is_layer and not any(relevance.handles_set_up(vm, each) for each in ours):
                continue
            if vm.recording.entered.isdisjoint(function.site for function in ours):
                vm.defined.update({function.node: function for function in ours})

    def _is_worth_running(self, script: Run, function: Function) -> bool:
        vm, begun, start = self.vm, set(self._begun), len(self.runs)
        if not vm.role(self.module).only_calls or not all(
            map(vm.framework.is_float32_only, script.events)
        ):
            return True
        vm.dry_run = dry_run = DryRun("setters")
        with vm.state.undone():
            self._uncalled(script, function, False)
        routine = self._is_routine(dry_run, self.runs[start:])
        vm.dry_run, self.runs[start:] = None, []
        if routine:
            return False
        self._begun = begun
        return True

    @contextmanager
    def _run(self, function: Site | None, before: Run | None) -> Iterator[Run]:
        vm, recording = self.vm, self.vm.recording
        vm.run = run = Run(self.module, function, before)
        self.runs.append(run)
        recording.observations, recording.work = run.observations, 0
        recording.keys = {}
        site = function or self.module.top
        called = site in recording.entered
        self._begun.add(site)
        yield run
        vm.finish()
        vm.framework.end_run()
        vm.evaluations += recording.work
        recording.earlier_work += recording.work
        if not called:
            recording.entered.discard(site)

    @contextmanager
    def _layer_run(self, function: Site) -> Iterator[Run]:
        recording = self.recording
        recording.repeats, recording.fresh, recording.repeated = {}, 0, 0
        recording.in_layer, recording.earlier_work = True, 0
        recording.allowance = sys.maxsize if self.vm.watched else CHECK_ALLOWANCE
        with self._run(function, self.runs[0]) as run:
            run.optional = True
            yield run
        self.recording.entered.add(function)

    def _waits(self, function: Function, everything: bool) -> bool:
        site = function.site
        if site in self._begun or site in self.vm.recording.entered:
            return False
        if not everything and function.key not in (self.entry.functions or ()):
            return False
        owner = function.owner
        layered = owner is not None and any(map(self.vm.framework.is_relevant, owner.order))
        if not (
            layered or self.vm.watched or relevance.is_related(self.vm, function) or self._is_stale
        ):
            return False
        dead = {o.site.node for o in self.runs[0].observations if isinstance(o, RuledOut)}
        dead |= {o.site.node for o in self.vm.run.observations if isinstance(o, RuledOut)}
        uses = self._mentions(function) if dead else []
        return not uses or not all(dead.intersection(site.at(u).ancestors()) for u in uses)

    def _mentions(self, function: Function) -> list[ast.AST]:
        name = function.name
        return [*self.module.names.get(name, ()), *self.module.attributes.get(name, ())]

    def _is_mentioned(self, function: Function) -> bool:
        return function.name == "<lambda>" or bool(self._mentions(function))

    def _uncalled(self, script: Run, function: Function, everything: bool) -> None:
        if function.owner is None or function.binding == "staticmethod":
            self._call(script, function)
            return
        cls = function.owner

        def wanted(method: Function) -> bool:
            if method.owner is cls:
                return self._waits(method, everything)
            # A base class in another module may be what calls the methods of this one.
            hooks = {own.name for own in cls.methods if self._waits(own, everything)}
            return method.closure.module is not self.module and bool(
                hooks & syntax.words(method.node)
            )

        self._use_class(script, cls, wanted)

    def _call(self, script: Run, function: Function) -> Value:
        with self._run(function.site, script):
            args = self.vm.framework.arguments(function)
            return self._returned(calls.enter(self.vm, function, args), function) if args else NONE

    def _returned(self, result: Value, function: Function) -> Value:
        self.vm.escape([result], Reason(Why.RETURNED, function.site), function.site)
        return result

    def _use_class(self, script: Run, cls: Class, wanted: Callable[[Function], bool]) -> Value:
        """Make an instance with unknown arguments, and call those methods that are wanted."""
        vm = self.vm
        vm.recording.ran.update(part.site for part in cls.lineage)
        initializer = (cls.find("__init__") or NONE).only(Function)
        with self._run(initializer.site if initializer else cls.site, script) as prepared:
            made = instances.instantiate(vm, cls, Args(more=True), cls.site)
            instance = made.of(Instance)[0]
            vm.complete(instance)
            vm.finish()
            for name in _SET_UP:
                if method := (cls.find(name) or NONE).only(Function):
                    self._begun.add(method.site)
                    self._call_method(method, instance, cls)
        latest = {m.name: m for owner in cls.lineage[::-1] for m in owner.methods}
        methods = [*(m for m in latest.values() if m.owner is not cls), *cls.methods]
        for method in sorted(methods, key=lambda m: (self._is_mentioned(m), not _stores(m))):
            unused = method.site not in vm.recording.entered and method.site not in self._begun
            if unused and method.name != "__init__" and wanted(method):
                self._perhaps(prepared, method, instance, cls)
        return made

    def _perhaps(self, before: Run, method: Function, instance: Instance, cls: Class) -> None:
        """Run a method that may or may not have been called before the next one."""
        vm, called = self.vm, Unknown()
        settings = dict(vm.settings)

        def body() -> Value:
            with self._run(method.site, before):
                self._call_method(method, instance, cls)
            return NONE

        arms: list[Arm] = [([frozenset({(called, True)})], body)]
        vm.state.fork([*arms, ([frozenset({(called, False)})], lambda: NONE)])
        vm.state.path = ALWAYS
        for key, value in settings.items():
            vm.state.write(vm.settings, key, value)

    def _call_method(self, method: Function, instance: Instance, cls: Class) -> None:
        if not self.vm.framework.call_hook(instance, method.name):
            args = self.vm.framework.arguments(method) or Args(more=True)
            if method.binding != "staticmethod":
                args = args.after(one(cls if method.binding == "classmethod" else instance))
            self._returned(calls.enter(self.vm, method, args), method)


def _stores(method: Function) -> bool:
    """Those that store on `self` come first, so that the others find what was stored."""
    pending = list(syntax.inner_statements(method.node)) if method.name != "<lambda>" else []
    for node in pending:
        targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
        if any(isinstance(target, ast.Attribute | ast.Tuple) for target in targets):
            return True
        pending += syntax.inner_statements(node)
    return False
