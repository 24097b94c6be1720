"""What the analysis records: events, which have an order and a condition, and observations."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

from precision_lint.interpreter.objects import Api
from precision_lint.interpreter.reasons import Reason
from precision_lint.interpreter.values import NEVER, Condition
from precision_lint.workspace.modules import Module, Site


class Iteration(NamedTuple):
    """One pass through a loop's body. `after` is the order of the last event before it."""

    loop: Site
    after: int


class Event:
    """Something that happened in a run. A call in which one happens is never summarised."""

    site: Site
    condition: Condition
    run: Run
    order: int
    stack: tuple[Site, ...]
    """The functions that were running."""
    iterations: tuple[Iteration, ...]
    """The loops that it happened in, the outermost first, whichever functions they are in."""

    is_repeatable: ClassVar[bool] = False
    """Whether it says nothing new when it happens at the same place again."""

    @property
    def live(self) -> bool:
        return NEVER not in self.condition


@dataclass(frozen=True)
class Observation:
    """Something that is true of a place whoever called it, so that a summary can hold it."""

    site: Site
    even_if_disabled: ClassVar[bool] = False


AnyEvent = TypeVar("AnyEvent", bound=Event)
AnyObservation = TypeVar("AnyObservation", bound=Observation)


class Run:
    """One way for execution to begin: a module as a script, or a function that nothing calls.

    `before` is the run that leads up to it. An `optional` one checks a layer under the modes
    of the project, and counts only if no other run reaches its function.
    """

    def __init__(
        self, module: Module, function: Site | None = None, before: Run | None = None
    ) -> None:
        self.module = module
        self.function = function
        self.before = before
        self.optional = False
        self.events: list[Event] = []
        self.observations: dict[Observation, None] = {}
        self.own: dict[Observation, None] | None = None
        """The observations as they were stored, once those of its summaries have been added."""
        self._by_kind: dict[type, list[Any]] = {}

    def history(self, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        """The events of these kinds in the order that they happened, from the top level on."""
        earlier = self.before.history(*kinds) if self.before else []
        return earlier + [event for event in self.events if isinstance(event, kinds)]

    def settle(self, observations: Iterable[Observation]) -> None:
        """Put all that it observed, itself or through summaries, in place of what was there."""
        self.observations, self._by_kind = dict.fromkeys(observations), {}
        for each in self.observations:
            self._by_kind.setdefault(type(each), []).append(each)

    def observed(self, kind: type[AnyObservation]) -> Sequence[AnyObservation]:
        """What it observed of one kind, once that is settled."""
        return self._by_kind.get(kind, ())


class Reference(Event):
    """An expression or import evaluates to a name that the target's version has changed."""

    is_repeatable = True

    def __init__(self, api: Api) -> None:
        self.api = api

    @property
    def is_literal_use(self) -> bool:
        """Whether this site spells the name, and does not merely pass on a stored one."""
        return self.api.origin == self.site

    @property
    def holder(self) -> Site | None:
        """The import or stored expression that this site goes through."""
        return self.api.holder if self.is_literal_use else self.api.origin


@dataclass(frozen=True)
class Escape(Observation):
    """The thing that was made at `made` goes where the analysis cannot follow."""

    made: Site
    reason: Reason
    even_if_disabled = True


@dataclass(frozen=True)
class Guessed(Observation):
    """Only a name suggests the `meaning` that was given to an unknown value here."""

    meaning: str


@dataclass(frozen=True)
class Limit(Observation):
    """The analysis stopped short here, while something was at stake."""

    reason: Reason


@dataclass(frozen=True)
class Requested(Observation):
    """A summary in the store was used, and gave this `result`. What it observed counts here too.

    `settings` say where each of the modes that it knows only by name was set.
    """

    name: str
    result: str
    settings: tuple[Hashable, ...] = ()


@dataclass(frozen=True)
class Walked(Observation):
    """The function at the site ran under these modes, to its end unless the work limit was hit.

    In a layer it assigned this many `tensors`, and the dtype of so many was `known`.
    """

    key: tuple[str, str]
    modes: tuple[str, ...]
    is_complete: bool
    tensors: int
    known: int

    @property
    def half_modes(self) -> list[str]:
        return [mode for mode in self.modes if "16" in mode]


@dataclass(frozen=True)
class RuledOut(Observation):
    """Code that the target's version never runs."""

    even_if_disabled = True


@dataclass(frozen=True)
class Assigned(Observation):
    """In the watched module, a target or a `return` gets a value that this describes."""

    description: Hashable
