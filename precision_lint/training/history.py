"""Questions about the order of a training loop's events.

Two tests of one flag are not always seen to agree. So an event accuses only where no other on a
possible path, or in the other arm of a choice, would put it right.
"""

import ast
from collections.abc import Iterator
from itertools import takewhile
from typing import TypeVar

from precision_lint.interpreter.events import AnyEvent, Event, Iteration, Run
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.values import compatible
from precision_lint.training import events
from precision_lint.workspace import syntax

_Move = TypeVar("_Move", bound=Event)
_TELLING = frozenset({"isfinite", "isnan", "isinf"})


@remembered
def _by_run(facts: Facts) -> dict[Run, list[Event]]:
    return {run: [event for event in run.events if event.live] for run in facts.runs}


class History:
    """The events of one run, seen from one of them."""

    def __init__(self, facts: Facts, event: Event) -> None:
        self.event, self._events = event, _by_run(facts)[event.run]

    def all(self, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        return [event for event in self._events if isinstance(event, kinds)]

    def with_it(self, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        """Those that can happen on a path through this event."""
        ours = self.event
        return [
            e for e in self.all(*kinds) if e is not ours and compatible(e.condition, ours.condition)
        ]

    def before(self, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        """The latest first."""
        return [event for event in self.with_it(*kinds)[::-1] if event.order < self.event.order]

    def after(self, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        return [event for event in self.with_it(*kinds) if event.order > self.event.order]

    def since(self, start: Event, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        return [event for event in self.before(*kinds) if event.order > start.order]

    def round(self, other: Event, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        """All, on any path, in the innermost turn of a loop that holds both events."""
        iterations = shared(self.event, other)
        return [
            event for event in self.all(*kinds) if event.iterations[: len(iterations)] == iterations
        ]

    def instead(self, other: Event, *kinds: type[AnyEvent]) -> list[AnyEvent]:
        """Those of a `round` that happen in this event's place, on another path."""
        ours = self.event
        return [
            event
            for event in self.round(other, *kinds)
            if not compatible(event.condition, ours.condition)
            or (event.site is ours.site and event is not ours)
        ]


def each(facts: Facts, kind: type[_Move]) -> Iterator[tuple[_Move, History]]:
    return ((event, History(facts, event)) for event in facts.events(kind) if event.live)


def shared(first: Event, second: Event) -> tuple[Iteration, ...]:
    pairs = zip(first.iterations, second.iterations, strict=False)
    return tuple(turn for turn, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def is_lost(facts: Facts, move: events.ScalerEvent) -> bool:
    """Whether its scaler goes where anything may be done with it."""
    return any(
        use.scaler is move.scaler and not use.method for use in facts.everywhere(events.ScalerUsed)
    )


def skipped_at_times(later: Event, earlier: Event) -> ast.If | None:
    """A test that lets only some turns go on from one event to the other.

    That is one of a counter, as in accumulation, or of whether a number is finite.
    """
    site = later.site
    if not (earlier.condition < later.condition or _is_under_a_setting(earlier, later)):
        return None
    around = {*earlier.site.ancestors()}
    path = [node for node in (site.node, *site.ancestors()) if isinstance(node, ast.stmt)]
    path = list(takewhile(lambda node: node not in around and node is not site.scope, path))
    tests = [node for node in path if isinstance(node, ast.If)]
    for statement in path:
        block = site.at(statement).block
        tests += [
            node
            for node in block[: block.index(statement)]
            if isinstance(node, ast.If) and node not in around
            if any(isinstance(inner, ast.Continue | ast.Return) for inner in node.body)
            if earlier.site.scope is not site.scope or node.lineno > earlier.site.position[0]
        ]
    return next((test for test in tests if _varies(test.test, site.scope)), None)


def _is_under_a_setting(earlier: Event, later: Event) -> bool:
    """Whether all that guards the earlier event, and not the later, is a setting for clipping."""
    guards = {node for node in earlier.site.ancestors() if isinstance(node, ast.If)}
    guards.difference_update(later.site.ancestors())
    return (
        earlier.site.scope is later.site.scope
        and bool(guards and later.condition - earlier.condition)
        and all(
            not _varies(guard.test, earlier.site.scope)
            and all(map(_names_clipping, getattr(guard.test, "values", [guard.test])))
            for guard in guards
        )
    )


def _names_clipping(test: ast.expr) -> bool:
    return any(
        "clip" in name.lower() or "norm" in name.lower() for name in syntax.identifiers(test)
    )


def _varies(test: ast.expr, scope: ast.AST) -> bool:
    names = syntax.identifiers(test)
    sources = [
        node.value
        for node in ast.walk(scope)
        if isinstance(node, ast.Assign) and syntax.variable_name(node.targets[0]) in names
    ]
    nodes = [node for source in (test, *sources) for node in ast.walk(source)]
    return any(isinstance(n, ast.Mod) or syntax.attribute_name(n) in _TELLING for n in nodes)
