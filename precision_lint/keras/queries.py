"""Questions about the facts that several rules and codemods ask."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from precision_lint.analysis.facts import Access, Call, Facts, Reference, by_site
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api
from precision_lint.analysis.values import ALWAYS, EMPTY, Condition, Const, Unknown, Value, possible
from precision_lint.findings import Because, Finding
from precision_lint.keras import gradients, symbols
from precision_lint.keras.objects import Flow, Optimizer, Policy, Tensor


class Use(NamedTuple):
    """A place that names a stale symbol. Its role is what is done with it there."""

    site: Site
    references: list[Reference]
    role: str
    """One of `holder`, `call`, `isinstance`, `base` and `other`."""

    @property
    def api(self) -> Api:
        return self.references[0].api

    @property
    def symbol(self) -> symbols.Symbol:
        return self.references[0].symbol

    @property
    def holders(self) -> frozenset[Site]:
        return frozenset(ref.holder for ref in self.references if ref.holder is not None)

    @property
    def spelling(self) -> str:
        """The symbol's own name, from `mixed_precision` on."""
        _, found, rest = self.api.path.partition("mixed_precision.")
        return found + rest if found else self.api.path.replace("tensorflow.", "tf.", 1)

    @property
    def only_detached(self) -> bool:
        """Whether all that is wrong is the copy of Keras that it comes from."""
        plain = self.symbol.kind in (*symbols.STABLE, symbols.MODULE, symbols.OTHER)
        return (
            self.symbol.detached and plain and not self.symbol.legacy and bool(self.symbol.targets)
        )

    def finding(self, advice: str) -> Finding:
        symbol = self.symbol
        fate = "was removed"
        if symbol.detached:
            fate = "comes from `tensorflow.python.keras`, which public layers ignore"
        elif symbol.root == "tensorflow.keras" and self.spelling.count(".") == 1:
            fate = fate if symbol.kind == symbols.MODULE else "does not exist in the stable API"
        return Finding(self.site, f"`{self.spelling}` {fate}", advice, self, holders=self.holders)


def is_merely_detached(facts: Facts, use: Use) -> bool:
    calls = facts.at(use.site.at(use.site.parent), Call) if use.role == "call" else []
    changes = any("legacy arguments" in call.notes or has_scale(call) for call in calls)
    return use.only_detached and not changes


def uses(facts: Facts, *kinds: str) -> Iterator[Use]:
    """The outermost expressions, and the imports, that name stale symbols of these kinds."""
    stored = {ref.api.origin for ref in facts.references() if not ref.spelt}
    for site, references in by_site(facts.events(Reference, *kinds)).items():
        parent = site.parent
        if isinstance(parent, ast.Attribute) and facts.at(site.at(parent), Reference):
            continue
        module = references[0].symbol.kind == symbols.MODULE
        spelt = any(reference.spelt for reference in references)
        if spelt and (module or isinstance(site.node, ast.alias) or site in stored):
            yield Use(site, references, "holder")
        elif not module:
            yield Use(site, references, _role(site))


def use_at(facts: Facts, site: Site) -> Use | None:
    references = facts.at(site, Reference)
    return Use(site, references, _role(site)) if references else None


def callee_of(facts: Facts, call: Call) -> Use | None:
    node = call.site.node
    return use_at(facts, call.site.at(node.func)) if isinstance(node, ast.Call) else None


def _role(site: Site) -> str:
    if site.call is not None:
        return "call"
    if isinstance(site.parent, ast.ClassDef):
        return "base"
    return "isinstance" if enclosing_check(site) else "other"


def enclosing_check(site: Site) -> Site | None:
    """The `isinstance` call, or the like, in which this expression names a class."""
    outer = site.at(site.parent) if isinstance(site.parent, ast.Tuple) else site
    call = outer.parent
    function = getattr(call, "func", None)
    name = getattr(function, "id", None) or getattr(function, "attr", None)
    named = name in ("isinstance", "issubclass", "assertIsInstance", "assertNotIsInstance")
    return site.at(call) if named and outer.node in vars(call)["args"][1:] else None


def has_scale(call: Call) -> bool:
    """Whether a `Policy(...)` call is, or may be, given a loss scale."""
    return any(policy.scale is not None for policy in call.result.of(Policy))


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


class Step(NamedTuple):
    """One way for gradients to reach an optimizer. An unknown optimizer is None."""

    optimizer: Optimizer | None
    flow: Flow
    condition: Condition

    @property
    def scales(self) -> bool:
        return self.optimizer is not None and self.optimizer.scaling != "none"

    @property
    def untouched_by_scale(self) -> bool:
        flow = self.flow
        return flow.scaled is None and flow.unscaled is None and not flow.native and not flow.power


def steps(apply: Call, *, dormant: bool = False) -> list[Step]:
    found = []
    for optimizer, first in apply.scalers:
        for tensor, second in apply.tensors.cases(Tensor):
            flow = tensor.traits.flow
            conditions: Sequence[Condition] = (apply.condition, first, second)
            if flow and flow.kind == "gradient" and possible(*conditions, dormant=dormant):
                known = optimizer if isinstance(optimizer, Optimizer) else None
                found.append(Step(known, flow, apply.condition | first | second))
    return found


def never_scaled(facts: Facts) -> Iterator[tuple[Call, Step]]:
    """Where an optimizer that scales is given gradients that no path has scaled."""
    for visits in by_site(facts.calls(gradients.APPLY)).values():
        every = [(apply, step) for apply in visits for step in steps(apply)]
        if all(step.untouched_by_scale for _, step in every):
            for apply, step in every:
                if step.scales and not _scale_is_one(step.optimizer):
                    yield apply, step


def _scale_is_one(optimizer: Optimizer | None) -> bool:
    if optimizer is None or optimizer.made is None or optimizer.scaling != "fixed":
        return False
    scale = optimizer.made.args.get(None, "initial_scale", "loss_scale")
    return scale is not None and scale.literal() == 1


def written_for_keras2(call: Call) -> bool:
    """Whether precision was set up for a call by the legacy API, or by `tf.keras` in code that
    uses nothing of Keras 3.
    """
    made = call.episode.calls(symbols.SETTER, symbols.WRAPPER)
    used = [c.api.symbol for c in made if c.api and c.api.symbol]
    native = "scale_loss(" in call.site.module.text or ".apply(" in call.site.text
    return any(not symbol.targets or (symbol.root != "keras" and not native) for symbol in used)


def wrapped_at(step: Step) -> list[Because]:
    made = step.optimizer.made if step.optimizer else None
    return [(made.site, "the optimizer gets its scale here")] if made else []


def float16_policy(apply: Call, step: Step) -> Policy | None:
    """The float16 policy under which the layers that are being trained were made."""
    built = [layer.policy for layer in apply.episode.layers if layer.order < apply.order]
    for value in built or [apply.policy]:
        for policy, _ in live_policies(value, step.condition):
            if policy.name == "mixed_float16":
                return policy
    return None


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


def is_wrapper(visits: Sequence[Access]) -> bool:
    """Whether an attribute is taken from a wrapper, or from an unknown `optimizer.loss_scale`."""
    if any(o.is_wrapper for visit in visits for o in visit.scalers.of(Optimizer)):
        return True
    site = visits[0].site
    if (
        visits[0].name != "loss_scale"
        or visits[0].stored
        or not isinstance(site.node, ast.Attribute)
    ):
        return False
    unknown = all(type(item) is Unknown for visit in visits for item in visit.receiver.items)
    scales = re.search("LossScaleOptimizer|get_scaled_loss", site.module.text)
    named = re.search(r"\bopt$|optimizer$", site.module.source(site.node.value))
    plainly = site.call or site.text.endswith("model.optimizer.loss_scale")
    return bool(unknown and named and (scales or plainly))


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
    blocks = [node for node in site.ancestors() if isinstance(node, ast.With)]
    managers = (site.module.source(item.context_expr) for block in blocks for item in block.items)
    return any("raises" in manager.lower() for manager in managers)
