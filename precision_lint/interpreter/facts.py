"""All that the entry points of a group saw, and the ways in which rules look it up."""

import ast
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

from precision_lint.interpreter.events import (
    AnyEvent,
    AnyObservation,
    Event,
    Observation,
    RuledOut,
    Run,
    Walked,
)
from precision_lint.interpreter.import_effects import Effect, Import
from precision_lint.interpreter.semantics import Vocabulary
from precision_lint.workspace.modules import Module, Site
from precision_lint.workspace.workspace import Workspace

_Query = TypeVar("_Query", bound=Callable[..., object])
_Located = TypeVar("_Located", bound=Event | Observation)


class EntryFacts(NamedTuple):
    """What one entry point saw. It holds no tree and none of the program's memory."""

    runs: list[Run]
    called: set[Site]
    """The functions that its script called, as opposed to beginning with."""
    is_script: bool
    is_test: bool


class Facts:
    """Without `is_complete`, some callers of the files that are being judged were left out."""

    def __init__(
        self,
        workspace: Workspace,
        vocabulary: Vocabulary,
        accounts: Sequence[EntryFacts],
        is_complete: bool = True,
    ) -> None:
        self.workspace, self.vocabulary, self._accounts = workspace, vocabulary, accounts
        self.framework, self.is_complete = vocabulary.name, is_complete
        self._called = set().union(*(account.called for account in accounts))
        self._scripts = [
            account.runs[0].module for account in accounts if account.is_script and account.runs
        ]
        self.runs = _without_reached(accounts)
        self.focus: Module | None = None
        """When set, only what happened in this module is listed."""
        self.answers: dict[Hashable, object] = {}
        self._observations: dict[type, list[tuple[Any, Run]]] = {}
        self._imports: dict[Module, dict[ast.alias, Import]] = {}

    @property
    def scripts(self) -> list[Module]:
        """The modules that were run on their own account."""
        return [module for module in self._scripts if self.focus in (None, module)]

    def is_guess(self, run: Run) -> bool:
        """Whether a run made up the arguments of a function that has real callers."""
        return not run.optional and run.function in self._called

    def is_test(self, run: Run) -> bool:
        return any(
            each.is_test and each.runs[0].module is run.module
            for each in self._accounts
            if each.runs
        )

    def in_sight(self) -> "Facts":
        """The same, without the layers that were checked only under the modes of the project."""
        accounts = [a._replace(runs=[r for r in a.runs if not r.optional]) for a in self._accounts]
        return Facts(self.workspace, self.vocabulary, accounts, self.is_complete)

    @cached_property
    def _events(self) -> dict[Site, list[Event]]:
        """A guess counts only at a place that no other run reaches."""
        seen = {event.site for run in self.runs if not self.is_guess(run) for event in run.events}
        return by_site(
            event
            for run in self.runs
            for event in run.events
            if event.site not in seen or not self.is_guess(run)
        )

    @cached_property
    def _by_kind(self) -> dict[type, list[Event]]:
        found: dict[type, list[Event]] = {}
        for event in (event for visits in self._events.values() for event in visits):
            found.setdefault(type(event), []).append(event)
        return found

    def everywhere(self, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        """The events of these kinds, whatever the focus."""
        found = [e for kind, es in self._by_kind.items() if issubclass(kind, kinds) for e in es]
        return [event for event in found if isinstance(event, kinds)]

    def events(self, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        return [e for e in self.everywhere(*kinds) if self.focus in (None, e.site.module)]

    def at(self, site: Site, kind: type[AnyEvent]) -> list[AnyEvent]:
        """Every visit to one site."""
        return [event for event in self._events.get(site, ()) if isinstance(event, kind)]

    def observed_in(self, kind: type[AnyObservation]) -> Sequence[tuple[AnyObservation, Run]]:
        """Each observation of a kind with its run, whatever the focus."""
        if kind not in self._observations:
            self._observations[kind] = [(o, run) for run in self.runs for o in run.observed(kind)]
        return self._observations[kind]

    def observed(self, kind: type[AnyObservation]) -> list[AnyObservation]:
        found = dict.fromkeys(observation for observation, _ in self.observed_in(kind))
        return [each for each in found if self.focus in (None, each.site.module)]

    def observed_at_home(self, kind: type[AnyObservation]) -> list[AnyObservation]:
        """Without those that only the check of an uncalled layer in another file brought about."""
        runs = (run for account in self._accounts for run in account.runs)
        sure = {
            each.site
            for run in runs
            for each in run.observed(kind)
            if not run.optional or each.site.module is run.module
        }
        return [each for each in self.observed(kind) if each.site in sure]

    def ruled_out(self, module: Module) -> set[ast.AST]:
        """The code in a module that the target's version never runs."""
        if (RuledOut, module) not in self.answers:
            sites = (each.site for each, _ in self.observed_in(RuledOut))
            self.answers[RuledOut, module] = {site.node for site in sites if site.module is module}
        return cast("set[ast.AST]", self.answers[RuledOut, module])

    def imports(self, module: Module) -> dict[ast.alias, Import]:
        """A module's live imports from outside the project, in the order of its text."""
        if module not in self._imports:
            dead = self.ruled_out(module)
            nodes = [n for n in module.parents if isinstance(n, ast.Import | ast.ImportFrom)]
            found = self._imports[module] = {}
            for site in sorted(map(module.sites.__getitem__, nodes), key=lambda s: s.position):
                fallback = isinstance(site.parent, ast.ExceptHandler) and not dead.intersection(
                    vars(module.parents[site.parent])["body"]
                )
                if not fallback and dead.isdisjoint([site.node, *site.ancestors()]):
                    found |= Effect(self.workspace.resolver, self.vocabulary, site).outside
        return self._imports[module]


def _without_reached(accounts: Sequence[EntryFacts]) -> list[Run]:
    """An optional run goes if another reaches its function. Callers come before their callees.

    It stays for the sake of parts that no other run builds, unless the function itself only ever
    runs in float32.
    """
    is_half: dict[Site | None, bool] = {}

    def note(run: Run) -> None:
        for each in run.observed(Walked):
            is_half[each.site] = is_half.get(each.site) or bool(each.half_modes)

    runs = [run for account in accounts for run in account.runs if not run.optional]
    for run in (r for each in accounts if not each.is_test for r in each.runs if not r.optional):
        note(run)
    for run in (run for account in accounts for run in account.runs if run.optional):
        own = (each.site for each in run.observed(Walked) if each.site.module is run.module)
        if run.function not in is_half or (is_half[run.function] and not is_half.keys() >= {*own}):
            runs.append(run)
            note(run)
    return runs


def remembered(query: _Query) -> _Query:
    """Answer a question about some facts once, however many findings ask it."""

    def ask(facts: Facts, *more: Hashable) -> object:
        key = query, facts.focus, *more
        if key not in facts.answers:
            facts.answers[key] = query(facts, *more)
        return facts.answers[key]

    return cast("_Query", ask)


def by_site(located: Iterable[_Located]) -> dict[Site, list[_Located]]:
    grouped: dict[Site, list[_Located]] = {}
    for each in located:
        grouped.setdefault(each.site, []).append(each)
    return grouped
