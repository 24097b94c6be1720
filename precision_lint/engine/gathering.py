"""Puts together what an entry point saw, from its own record and those of its summaries."""

from collections.abc import Iterable, Iterator

from precision_lint.interpreter.events import Observation, Requested
from precision_lint.interpreter.facts import Account
from precision_lint.interpreter.store import Store
from precision_lint.tensors.dtypes import InForce, attributed


def account(store: Store, name: str, modes: Iterable[InForce]) -> Account:
    """`modes` are those of the project. They are stored without their sites, which edits move."""
    stored: Account = store.contents(name)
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
        origins = {each.name: each for each in settings if isinstance(each, InForce)}
        for each in store.contents(name).observations:
            if type(each) is Requested:
                pending.append((each.name, settings + each.settings if each.settings else settings))
            else:
                yield attributed(each, origins) if origins else each
