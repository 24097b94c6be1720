"""Finds the calls of `compile` that took a policy's loss scale."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from precision_lint.analysis.facts import Access, Call, by_site
from precision_lint.analysis.modules import Site
from precision_lint.analysis.values import NONE, Value, possible
from precision_lint.editing.draft import Draft
from precision_lint.findings import NoFix
from precision_lint.keras import gradients, symbols
from precision_lint.keras.objects import Layer, Optimizer, Policy


class Reach(NamedTuple):
    """Where a policy's scale was used."""

    governed: dict[Site, list[Call]]
    """The calls of `compile` that took it, with every visit to each."""
    possibly: list[Site]
    """Calls of `compile` whose model could not be followed."""
    is_read: bool


def is_from(item: object, site: Site) -> bool:
    return (
        isinstance(item, Policy)
        and item.made is not None
        and item.made.site == site
        and item.legacy
    )


def reach_of(draft: Draft, site: Site, calls: Sequence[Call]) -> Reach:
    facts = draft.facts

    def holds(value: Value) -> bool:
        return any(is_from(item, site) for item in value.items)

    compiles = by_site(facts.calls("compile"))
    governed = {
        place: visits for place, visits in compiles.items() if any(_takes(c, site) for c in visits)
    }
    is_read = any(holds(access.receiver) for access in facts.events(Access, "loss_scale"))
    if not any(holds(call.result) for call in facts.calls(symbols.SETTER, "policy_scope")):
        on_layers = [
            layer for episode in facts.episodes for layer in episode.layers if holds(layer.policy)
        ]
        lost = any(not call.receiver.of(Layer) for visits in compiles.values() for call in visits)
        if not on_layers and not _is_local(site, layers_too=not lost):
            raise NoFix("the policy is set out of sight; give its scale to the optimizer there")
        return Reach(governed, [], is_read)
    episodes = {call.episode for call in calls if not facts.is_guess(call)}
    near = facts.project.imported_from({episode.module.path for episode in episodes})
    unseen = facts.project.imported_from({path for e in episodes for path in e.unfollowed})
    possibly = [
        place
        for place, visits in compiles.items()
        if place not in governed
        and place.module.path in near
        and any(
            _is_unsettled(call, place.module.path in unseen and call.episode not in episodes)
            for call in visits
        )
    ]
    trained = facts.calls("compile", gradients.APPLY, "minimize", "run model")
    in_sight = any(holds(call.policy) or holds(call.policies) for call in trained)
    handed = [
        c for c in facts.calls("escape", "load_model", "fit") if holds(c.policy) and _may_compile(c)
    ]
    if not in_sight and not governed and not possibly:
        because = [(call.site, "the model may be compiled in here") for call in handed]
        raise NoFix(
            "no `compile` or training loop is in sight under this policy; wrap the optimizer "
            "where it is compiled, then delete `loss_scale`",
            *because,
        )
    if not in_sight and not governed:
        draft.unsafe(f"it assumes that the policy governs no `compile` but that at {possibly[0]}")
    elif handed:
        draft.unsafe(f"it assumes that no model is compiled out of sight, at {handed[0].site}")
    return Reach(governed, possibly, is_read)


def _takes(call: Call, site: Site) -> bool:
    """Whether a `compile` gets this policy together with an optimizer that is not yet wrapped."""
    return any(
        possible(call.condition, first, second, dormant=True)
        for policy, first in call.policies
        for optimizer, second in call.scalers
        if is_from(policy, site) and not (isinstance(optimizer, Optimizer) and optimizer.is_wrapper)
    )


def _is_unsettled(call: Call, unseen: bool) -> bool:
    wrapped = all(isinstance(item, Optimizer) and item.is_wrapper for item in call.scalers.items)
    unknown = any(
        policy.name is None and policy.site is None for policy in call.policies.of(Policy)
    )
    return not wrapped and (unseen or unknown or not call.receiver.of(Layer))


def _may_compile(call: Call) -> bool:
    """Whether a call hands a model that has not been compiled to code that may train it."""
    if call.name == "load_model":
        return (call.args.get(2, "compile") or NONE).literal() is not False
    model = call.receiver.only(Layer)
    compiled = any(
        c.order < call.order and (model is None or model in c.receiver.items)
        for c in call.episode.calls("compile")
    )
    if call.name == "fit":
        return not compiled
    looped = bool(call.episode.calls(gradients.APPLY, "minimize"))
    later = any(model in c.receiver.items for c in call.episode.calls("compile"))
    return model is not None and not later and not looped


def _is_local(site: Site, *, layers_too: bool) -> bool:
    """Whether a policy that is never set is only inspected, or given to layers as `dtype`."""

    def is_harmless(use: ast.AST) -> bool:
        parent = site.module.parents[use]
        as_dtype = isinstance(parent, ast.keyword) and parent.arg == "dtype"
        return isinstance(parent, ast.Attribute | ast.Expr) or (layers_too and as_dtype)

    statement = site.parent
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    if not isinstance(target, ast.Name):
        return is_harmless(site.node)
    reads = [node for node in site.module.names[target.id] if node is not target]
    return bool(reads) and all(map(is_harmless, reads))
