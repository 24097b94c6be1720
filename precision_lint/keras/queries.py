"""Questions about the facts that several rules and codemods ask."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from precision_lint.analysis.facts import Access, Call, Facts
from precision_lint.analysis.modules import Site
from precision_lint.analysis.values import ALWAYS, EMPTY, Condition, Const, Unknown, Value, possible
from precision_lint.findings import Because
from precision_lint.keras import symbols
from precision_lint.keras.objects import Optimizer, Policy


def set_at(policies: Iterable[Policy | None]) -> list[Because]:
    """Where these policies were set."""
    found = {p.site: f"`{p.name}` is set here" for p in policies if p and p.site}
    return list(found.items())


def under(policy: Policy) -> str:
    """Name a policy, and the line that sets it, for a message."""
    return f"`{policy.name}` ({f'set at {policy.site}' if policy.site else 'assumed'})"


def live_policies(value: Value, *conditions: Condition) -> Iterator[tuple[Policy, Condition]]:
    for policy, condition in value.cases(Policy):
        if possible(condition, *conditions):
            yield policy, condition


def policies_with(call: Call, condition: Condition = ALWAYS) -> Iterator[Policy]:
    """The policies that layers get in a run that makes this call.

    Where each hangs on its own conditions in its own function, those may be linked in ways that
    cannot be seen, so the pair does not count.
    """
    later = [layer for layer in call.episode.layers if layer.order >= call.order]
    built = [layer.policy.when(layer.condition) for layer in later]
    ours = call.condition | condition
    for value in built or [call.episode.final_policy]:
        for policy, _ in live_policies(value, ours):
            setter = policy.set_by
            theirs = setter.condition if setter else ALWAYS
            replaced = (
                setter is not None and setter.order < call.order and policy not in call.policy.items
            )
            if replaced:
                continue
            linked = theirs <= ours or ours <= theirs
            if linked or (setter is not None and setter.site.scope is call.site.scope):
                yield policy


def policy_names(facts: Facts) -> Iterator[tuple[Call, Site, object]]:
    """Each literal that is given as a policy, and the argument that gives it."""
    for call in facts.calls(symbols.POLICY, symbols.SETTER, "policy_scope", "layer dtype"):
        position, names = (
            (None, ["dtype"]) if call.name == "layer dtype" else (0, ["name", "policy"])
        )
        node = call.site.node
        if not isinstance(node, ast.Call) or expects_error(call.site):
            continue
        written = node.args[:1] if position == 0 else []
        written += [keyword.value for keyword in node.keywords if keyword.arg in names]
        literal = any(isinstance(argument, ast.Constant) for argument in written)
        for name, condition in (call.args.get(position, *names) or EMPTY).cases(Const):
            if literal or possible(call.condition, condition):
                yield call, call.site.at(written[0]) if written else call.site, name.value


def family(made: Call | None) -> str:
    """Whose optimizer a call makes: `keras`, its `legacy` classes, or TensorFlow `v1`."""
    api = made.api if made else None
    if api is None or api.name.startswith("mp."):
        return "keras"
    if api.name.startswith("tf."):
        return "v1"
    old = ".legacy." in api.name or "optimizer_v2" in api.name
    return "legacy" if old or api.path.startswith(symbols.DETACHED_ROOT) else "keras"


def optimizer_families(call: Call) -> set[str]:
    """The families of the optimizers that reach a call, `unknown` among them."""
    return {
        family(item.made) if isinstance(item, Optimizer) and item.cls is None else "unknown"
        for item in call.scalers.items
    }


def sets_up_precision(facts: Facts, call: Call) -> bool:
    """Whether a call's run or module sets a policy or wraps an optimizer."""
    kinds = (symbols.SETTER, symbols.WRAPPER, symbols.ENABLE_REWRITE)
    in_module = any(other.site.module is call.site.module for other in facts.calls(*kinds))
    return in_module or bool(call.episode.calls(*kinds))


def is_wrapper(facts: Facts, visits: Sequence[Access]) -> bool:
    """Whether an attribute is taken from a wrapper, or from an unknown that must be one."""
    if any(o.is_wrapper for visit in visits for o in visit.scalers.of(Optimizer)):
        return True
    site = visits[0].site
    unknown = all(type(item) is Unknown for visit in visits for item in visit.receiver.items)
    if not unknown or not isinstance(site.node, ast.Attribute):
        return False
    if site.text.endswith("model.optimizer.lr"):
        ours = [call for call in facts.calls("compile") if call.episode.module is site.module]
        return any(o.is_wrapper and not o.assumed for c in ours for o in c.result.of(Optimizer))
    if visits[0].name != "loss_scale" or visits[0].stored:
        return False
    scales = re.search("LossScaleOptimizer|get_scaled_loss", site.module.text)
    named = re.search(r"\bopt$|optimizer$", site.module.source(site.node.value))
    plainly = site.call or site.text.endswith("model.optimizer.loss_scale")
    return bool(named and (scales or plainly))


def carries_scales(facts: Facts) -> bool:
    """Whether the project stores a `loss_scale` on its policies, as the fix for one may."""
    return any(a.stored and a.receiver.of(Policy) for a in facts.events(Access, "loss_scale"))


def wrapper_checks(facts: Facts) -> Iterator[Call]:
    """The tests for a wrapper that ask whether an optimizer scales, and know of no other way."""
    for call in facts.calls("isinstance"):
        statement = call.site.module.source(call.site.statement)
        unwraps = "inner_optimizer" in statement and "scale" not in statement
        if "loss_scale_factor" not in statement and not unwraps:
            yield call


def expects_error(site: Site) -> bool:
    """Whether a test asserts that this code raises."""
    if "aises" not in site.module.text:
        return False
    blocks = [node for node in site.ancestors() if isinstance(node, ast.With)]
    managers = (site.module.source(item.context_expr) for block in blocks for item in block.items)
    return any("raises" in manager.lower() for manager in managers)
