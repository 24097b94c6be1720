"""How gradients reach optimizers."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from precision_lint.findings import Because
from precision_lint.frameworks.keras import events, symbols, versions
from precision_lint.frameworks.keras.objects import Optimizer, Policy
from precision_lint.frameworks.keras.queries import live_policies, policies_before
from precision_lint.interpreter.facts import Facts, by_site, remembered
from precision_lint.interpreter.values import Condition, possible
from precision_lint.tensors.scaling import Call, GradientsApplied, OptimizerCall, Scaling
from precision_lint.tensors.tensor import Tensor, scalings_of
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


class Step(NamedTuple):
    """One way for gradients to reach an optimizer. An unknown optimizer is None."""

    optimizer: Optimizer | None
    flow: Scaling
    condition: Condition

    @property
    def scales(self) -> bool:
        return self.optimizer is not None and self.optimizer.scaling != "none"

    @property
    def untouched_by_scale(self) -> bool:
        flow = self.flow
        return flow.scaled is None and flow.unscaled is None and not flow.native and not flow.power

    @property
    def by_hand(self) -> bool:
        """Whether the optimizer's scale came in by arithmetic, and not through its methods."""
        flow = self.flow
        return flow.scaled is None and flow.unscaled is None and not self.untouched_by_scale


def steps(apply: GradientsApplied, *, disabled: bool = False) -> list[Step]:
    found = []
    for optimizer, first in apply.scalers:
        for tensor, second in apply.tensors.cases(Tensor):
            flow = tensor.scaling
            conditions: Sequence[Condition] = (apply.condition, first, second)
            if flow and flow.kind == "gradient" and possible(*conditions, disabled=disabled):
                known = optimizer if isinstance(optimizer, Optimizer) else None
                found.append(Step(known, flow, apply.condition | first | second))
    return found


@remembered
def applications_through(facts: Facts) -> dict[Site | None, list[GradientsApplied]]:
    """Each application, by the calls that scaled, took and unscaled its gradients.

    Under None are those whose gradients are never scaled.
    """
    found: dict[Site | None, list[GradientsApplied]] = {}
    for place, visits in by_site(facts.events(GradientsApplied)).items():
        if _passes_on(place):
            continue
        flows = [flow for apply in visits for flow in scalings_of(apply.tensors)]
        keys: set[Site | None] = {
            call.site for f in flows for call in (f.scaled, f.taken, f.unscaled) if call
        }
        for key in keys if any(f.scaled or f.unscaled for f in flows) else {*keys, None}:
            found.setdefault(key, []).extend(visits)
    return found


def _passes_on(apply: Site) -> bool:
    """Whether an optimizer of the project's own only hands its base what it was given."""
    return apply.receiver is not None and syntax.called_name(apply.receiver.node) == "super"


def next_step(call: OptimizerCall) -> GradientsApplied | None:
    """The first application by the same optimizer after a call."""
    later = islice(
        call.run.events, bisect(call.run.events, call.order, key=lambda e: e.order), None
    )
    applied = (e for e in later if isinstance(e, GradientsApplied) and not _passes_on(e.site))
    return next((a for a in applied if set(a.receiver.items) & set(call.receiver.items)), None)


@remembered
def _graphs(facts: Facts) -> dict[Site, bool]:
    """Each `tf.function`, and whether it applies gradients."""
    applying = {site for apply in facts.everywhere(GradientsApplied) for site in apply.stack}
    return {t.site: t.site in applying for t, _ in facts.observed_in(events.Traced)}


def is_traced_apart(facts: Facts, call: OptimizerCall) -> bool:
    """Whether a scale that can change is read in a graph that does not build its optimizer."""
    graphs = _graphs(facts)
    outermost = next((graphs[site] for site in call.stack if site in graphs), True)
    steady = all(isinstance(o, Optimizer) and o.scaling == "fixed" for o in call.scalers.items)
    return not outermost and not steady


def _where_always(
    facts: Facts, holds: Callable[[Step], bool]
) -> Iterator[tuple[GradientsApplied, Step]]:
    """The steps of each `apply_gradients` at which something holds on every visit and path."""
    for visits in by_site(facts.events(GradientsApplied)).values():
        every = [(apply, step) for apply in visits for step in steps(apply)]
        if all(holds(step) for _, step in every):
            yield from every


def never_scaled(facts: Facts) -> Iterator[tuple[GradientsApplied, Step]]:
    """Where an optimizer that scales is given gradients that no path has scaled."""
    for apply, step in _where_always(facts, lambda step: step.untouched_by_scale):
        if step.scales and not _scale_is_one(step.optimizer):
            yield apply, step


def scaled_too_late(facts: Facts) -> Iterator[tuple[GradientsApplied, Step]]:
    """Where gradients are multiplied by the loss scale only after they were computed."""

    def is_late(step: Step) -> bool:
        losses = scalings_of(step.flow.taken.tensors) if step.flow.taken else []
        plain = step.flow.taken is not None and not any(x.power or x.manual for x in losses)
        return plain and step.flow.power > 0 and step.flow.scaled is None and step.scales

    for apply, step in _where_always(facts, is_late):
        if float16_policy(apply, step) and not _scale_is_one(step.optimizer):
            yield apply, step


def unseen_wrappers(facts: Facts) -> Iterator[tuple[GradientsApplied, Call]]:
    """Where an unknown optimizer takes an unscaled step, in a run whose wrapper takes none."""

    def unknown_and_unscaled(step: Step) -> bool:
        return step.optimizer is None and step.untouched_by_scale and not step.flow.manual

    trained = facts.events(events.Compiled, GradientsApplied, events.Minimized)
    in_use = {o.made.site for c in trained for o in c.scalers.of(Optimizer) if o.made is not None}
    for apply, step in _where_always(facts, unknown_and_unscaled):
        for made in apply.run.history(events.WrapperMade):
            earlier = made.order < apply.order and possible(made.condition, step.condition)
            if earlier and made.site not in in_use:
                yield apply, made


def scaled_and_back(facts: Facts) -> Iterator[tuple[GradientsApplied, Step]]:
    """Where an optimizer that scales is given gradients that were scaled and unscaled by hand."""

    def true_gradients(step: Step) -> bool:
        return step.untouched_by_scale or (step.by_hand and not step.flow.power)

    for apply, step in _where_always(facts, true_gradients):
        if step.by_hand and step.scales and not _scale_is_one(step.optimizer):
            yield apply, step


def _scale_is_one(optimizer: Optimizer | None) -> bool:
    if optimizer is None or optimizer.made is None or optimizer.scaling != "fixed":
        return False
    scale = optimizer.made.args.get(None, "initial_scale", "loss_scale")
    return scale is not None and scale.literal() == 1


def written_for_keras2(call: GradientsApplied) -> bool:
    """Whether precision was set up for a call by the legacy API, or by `tf.keras` in code that
    uses nothing of Keras 3. This is likely, and `predates_keras3` is sure.
    """
    made = call.run.history(events.PolicySet, events.WrapperMade)
    used = [symbol for other in made if (symbol := symbols.of(other.api))]
    native = call.method == "apply" or "scale_loss" in call.site.module.attributes
    return any(not symbol.targets or (symbol.root != "keras" and not native) for symbol in used)


def predates_keras3(facts: Facts, call: GradientsApplied) -> bool:
    return written_for_keras2(call) and versions.predates(facts, call, versions.KERAS_3)


def wrapped_at(step: Step) -> list[Because]:
    made = step.optimizer.made if step.optimizer else None
    return [(made.site, "the optimizer gets its scale here")] if made else []


def float16_policy(apply: GradientsApplied, step: Step) -> Policy | None:
    """The float16 policy under which the layers that are being trained were made."""
    for value in policies_before(apply):
        for policy, _ in live_policies(value, step.condition):
            if policy.name == "mixed_float16":
                return policy
    return None


def same_receiver(first: Site, second: Site) -> bool:
    ours, theirs = first.receiver, second.receiver
    return ours is not None and theirs is not None and syntax.same(ours.node, theirs.node)
