"""Runs one entry point, in any process, and keeps and reads back what it saw."""

import gc
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from precision_lint import frameworks
from precision_lint.engine import outcome
from precision_lint.engine.tuning import in_one_chunk
from precision_lint.interpreter.events import Observation, Requested
from precision_lint.interpreter.facts import EntryFacts
from precision_lint.interpreter.store import Store
from precision_lint.interpreter.survey import Entry, Group
from precision_lint.tensors.dtypes import PolicyRef, attributed
from precision_lint.workspace.cache import digest
from precision_lint.workspace.modules import Module
from precision_lint.workspace.workspace import MAX_PARSED_BYTES, Workspace

if TYPE_CHECKING:
    from precision_lint.interpreter.interpreter import Interpreter

MANY_IMPORTERS = 16


class Job(NamedTuple):
    group: int
    entry: Entry
    name: str
    """That of its record."""


class Done(NamedTuple):
    records: dict[str, tuple[Any, ...]]
    """The entry point's, and those of the summaries that it had to work out."""
    evaluations: int


class Explorers:
    """Keeps the interpreter of one group, with its summaries, for as long as that is at hand."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.checks_dtypes = workspace, True
        self.groups: list[Group] = []
        self.watched: Path | None = None
        self._stores: dict[str, Store] = {}
        self._vm: tuple[str, Interpreter] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_vm": None, "_stores": {}}

    def context(self, group: Group) -> str:
        """All that a result depends on, apart from the code and its own inputs."""
        settings, target = self.workspace.settings, self.workspace.targets.given(None).target
        chosen = target, settings.target, settings.assume_policy, self.checks_dtypes, self.watched
        floor = self.workspace.targets.torch
        return digest([group.context, chosen, floor and floor.release, settings.used_classes])

    def store(self, group: Group) -> Store:
        if group.context not in self._stores:
            self._stores[group.context] = Store(self.workspace)
        store = self._stores[group.context]
        store.catch_up(group.stamps)
        return store

    def _make_room(self) -> None:
        """Once the trees take much memory, let go of all but those that many files need."""
        workspace, vm = self.workspace, self._vm and self._vm[1]
        if workspace.parsed_bytes <= MAX_PARSED_BYTES:
            return
        kept = vm.sharing.modules(self._is_widely_imported) if vm else set()
        if sum(len(module.text) for module in kept) > MAX_PARSED_BYTES // 2:
            kept = set()
        released = workspace.release(kept)
        if vm:
            vm.begin()
        for store in self._stores.values():
            store.catch_up(store.roles)
        for module in released:
            module.dismantle()
        del released
        gc.collect(0)

    def _is_widely_imported(self, module: Module) -> bool:
        return len(self.workspace.importers.get(module.path, ())) >= MANY_IMPORTERS

    def explore(self, job: Job) -> Done:
        from precision_lint.interpreter.entries import Explorer
        from precision_lint.interpreter.facts import EntryFacts

        self._make_room()
        group = self.groups[job.group]
        store, vm = self.store(group), self._interpreter(group)
        store.new, before, error = {}, vm.evaluations, ""
        explorer = Explorer(vm, job.entry)
        try:
            if explorer.still_holds(job.name, store):
                return Done(store.new, vm.evaluations - before)
            in_one_chunk(explorer.explore)
        except Exception:
            error, self._vm = outcome.crash_message("the analysis", job.entry.path), None
        made = explorer.recording
        account = EntryFacts(explorer.runs, explorer.called, explorer.is_script, job.entry.is_test)
        observations = [each for run in explorer.runs for each in run.observations]
        try:
            store.keep(job.name, made.modules, made.ran, observations, account, error)
        except (RecursionError, pickle.PicklingError):
            error = outcome.crash_message("the analysis", job.entry.path)
            store.keep(job.name, (), made.ran, (), EntryFacts([], set(), False, False), error)
        return Done(store.new, vm.evaluations - before)

    def _interpreter(self, group: Group) -> "Interpreter":
        from precision_lint.interpreter.interpreter import Interpreter

        workspace, context = self.workspace, self.context(group)
        if self._vm is None or self._vm[0] != context:
            ours, store = frameworks.REGISTERED[group.framework], self.store(group)
            made = Interpreter(workspace, ours.vocabulary, group, store, context, ours.semantics)
            self._vm = context, made
        vm = self._vm[1]
        vm.group, vm.checks_dtypes = group, self.checks_dtypes
        vm.watched = workspace.module(self.watched) if self.watched else None
        return vm


def entry_facts(store: Store, name: str, modes: Iterable[PolicyRef]) -> EntryFacts:
    """`modes` are those of the project. They are stored without their sites, which edits move."""
    stored: EntryFacts = store.contents(name)
    called, of_project = set(stored.called), {mode.name: mode for mode in modes}
    for run in stored.runs:
        if run.own is None:
            run.own = run.observations
        seen: set[tuple[str, object]] = set()
        found: Iterable[Observation] = [
            each
            for own in run.own
            for each in (_expanded(store, own, seen) if type(own) is Requested else (own,))
        ]
        if run.optional:
            found = (attributed(each, of_project) for each in found)
        else:
            called.update(*(store.contents(asked).entered for asked, _ in seen))
        run.settle(found)
    return stored._replace(called=called)


def _expanded(
    store: Store, first: Requested, seen: set[tuple[str, object]]
) -> Iterator[Observation]:
    pending = [(first.name, first.settings)]
    for request in pending:
        if request in seen:
            continue
        seen.add(request)
        name, settings = request
        origins = {each.name: each for each in settings if isinstance(each, PolicyRef)}
        for each in store.contents(name).observations:
            if type(each) is Requested:
                pending.append((each.name, settings + each.settings if each.settings else settings))
            else:
                yield attributed(each, origins) if origins else each
