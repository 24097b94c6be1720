"""Finds the calls of `compile` that took a policy's loss scale, and changes their optimizer."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from precision_lint.editing import style
from precision_lint.editing.arguments import Argument, Arguments
from precision_lint.editing.draft import Draft
from precision_lint.findings import NoFix
from precision_lint.frameworks.keras import escapes, events, queries
from precision_lint.frameworks.keras.events import Access
from precision_lint.frameworks.keras.objects import Layer, Optimizer, Policy
from precision_lint.interpreter.events import Limit
from precision_lint.interpreter.facts import by_site
from precision_lint.interpreter.reasons import Why
from precision_lint.interpreter.values import NONE, Value, possible
from precision_lint.tensors.scaling import Call, GradientsApplied
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

from . import _wrappers


def _partial(draft: Draft, site: Site) -> Arguments | None:
    """The `functools.partial` through which a call reaches `compile`, if it always does."""
    bound, *others = {call.args.bound_at for call in draft.facts.at(site, events.Compiled)}
    if others:
        raise NoFix(f"call `compile` directly at {site}, and run again")
    return Arguments(draft, bound) if bound else None


def optimizer_argument(draft: Draft, site: Site) -> Argument | None:
    """Where the optimizer is written, or None if it is surely left out."""
    arguments, bound = Arguments(draft, site), _partial(draft, site)
    found = arguments.find(None if bound and bound.find(1) else 0, "optimizer")
    if found is None and bound and not arguments.unpacks and bound.site.module is site.module:
        found = bound.find(1, "optimizer")
    calls = draft.facts.at(site, events.Compiled)
    if found is None and any(c.args.more or c.args.get(0, "optimizer") for c in calls):
        reason = f"pass the optimizer by name to the `compile` at {site}, and run again"
        raise NoFix(reason, (site, "the model is compiled here"))
    return found


def _model(draft: Draft, site: Site, optimizer: Argument | None) -> str:
    """The model, as it is written where its optimizer is."""
    method, bound = site.callee, _partial(draft, site)
    if bound and (optimizer in bound.all or bound.site.scope is site.scope):
        method = bound.all[0].value
    node = method.node if method else None
    model = node.value if isinstance(node, ast.Attribute) and node.attr == "compile" else None
    if syntax.called_name(model) == "super":
        return str(vars(site.scope)["args"].args[0].arg)
    if model is None or not style.is_simple(model):
        reason = f"assign the model that is compiled at {site} to a variable, and run again"
        raise NoFix(reason, (site, "the model is compiled here"))
    return site.module.source(model)


def scale_by_policy(draft: Draft, site: Site) -> None:
    """Have a helper apply whatever scale the model's policy holds when the program runs."""
    if any(name.startswith("with_policy_loss_scale") for name in syntax.identifiers(site.node)):
        return
    arguments = Arguments(draft, site)
    starred = [argument for argument in arguments.all if argument.stars]
    options = None
    if arguments.find(0, "optimizer") is None and [each.stars for each in starred] == [2]:
        usable = style.is_simple(starred[0].value.node) and not _partial(draft, site)
        options = starred[0].value if usable else None
    given = None if options else optimizer_argument(draft, site)
    if given is not None and given.value.text == "None":
        return
    model = _model(draft, site, given)
    helper = _wrappers.with_policy_loss_scale(draft, site)
    if options is not None:
        chosen = style.quoted(site.module, f'{options.text}.get("optimizer", "rmsprop")')
        draft.wrap(options, "dict(", f", optimizer={helper}({model}, {chosen}))")
    elif given is None:
        arguments.append(style.quoted(site.module, f'optimizer={helper}({model}, "rmsprop")'))
    else:
        draft.wrap(given.value, f"{helper}({model}, ", ")")


class Reach(NamedTuple):
    """Where a policy's scale was used."""

    governed: dict[Site, list[events.Compiled]]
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

    compiles = by_site(facts.events(events.Compiled))
    governed = {
        place: visits for place, visits in compiles.items() if any(_takes(c, site) for c in visits)
    }
    is_read = any(
        holds(access.receiver) for access in facts.events(Access) if access.name == "loss_scale"
    )
    if not any(holds(call.result) for call in facts.events(events.PolicySet, events.PolicyScoped)):
        on_layers = [
            layer for run in facts.runs for layer in queries.layers_of(run) if holds(layer.policy)
        ]
        lost = any(not call.receiver.of(Layer) for visits in compiles.values() for call in visits)
        if not on_layers and not _is_local(site, layers_too=not lost):
            raise NoFix("the policy is set in other code; give its scale to the optimizer there")
        return Reach(governed, [], is_read)
    runs = {call.run for call in calls if not facts.is_guess(call.run)}
    near = facts.workspace.imported_from({run.module.path for run in runs})
    stopped = [limit for limit, run in facts.observed_in(Limit) if run in runs]
    unseen = facts.workspace.imported_from(
        {limit.site.module.path for limit in stopped if limit.reason.why is Why.WORK}
    )
    possibly = [
        place
        for place, visits in compiles.items()
        if place not in governed
        and place.module.path in near
        and any(
            _is_unsettled(call, place.module.path in unseen and call.run not in runs)
            for call in visits
        )
    ]
    trained = facts.events(events.Compiled, GradientsApplied, events.Minimized, events.ModelRun)
    in_sight = any(holds(call.policy) or holds(getattr(call, "policies", NONE)) for call in trained)
    if not in_sight and not governed and not possibly:
        because = escapes.POLICY.doubts(facts, site)
        raise NoFix(
            "no `compile` or training loop was found under this policy; wrap the optimizer "
            "where it is compiled, then delete `loss_scale`",
            *because,
        )
    if not in_sight and not governed:
        draft.unsafe(f"it assumes that the policy governs no `compile` but that at {possibly[0]}")
    return Reach(governed, possibly, is_read)


def _takes(call: events.Compiled, site: Site) -> bool:
    """Whether a `compile` gets this policy together with an optimizer that is not yet wrapped."""
    return any(
        possible(call.condition, first, second, disabled=True)
        for policy, first in call.policies
        for optimizer, second in call.scalers
        if is_from(policy, site) and not (isinstance(optimizer, Optimizer) and optimizer.is_wrapper)
    )


def _is_unsettled(call: events.Compiled, unseen: bool) -> bool:
    wrapped = all(isinstance(item, Optimizer) and item.is_wrapper for item in call.scalers.items)
    unknown = any(
        policy.name is None and policy.origin.site is None for policy in call.policies.of(Policy)
    )
    return not wrapped and (unseen or unknown or not call.receiver.of(Layer))


def _is_local(site: Site, *, layers_too: bool) -> bool:
    """Whether a policy that is never set is only inspected, or given to layers as `dtype`."""

    def is_harmless(use: ast.AST) -> bool:
        parent = site.module.parents[use]
        as_dtype = isinstance(parent, ast.keyword) and parent.arg == "dtype"
        return isinstance(parent, ast.Attribute | ast.Expr) or (layers_too and as_dtype)

    if (target := variables.assigned(site)) is None:
        return is_harmless(site.node)
    variable = variables.lookup(target)
    is_plain = len(variable.bindings) == 1 and bool(variable.reads)
    return is_plain and all(is_harmless(read.node) for read in variable.reads)
