"""How gradients reach optimizers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from precision_lint.analysis.facts import Call, Facts, by_site
from precision_lint.analysis.values import Condition, possible
from precision_lint.findings import Because
from precision_lint.keras import gradients, symbols
from precision_lint.keras.objects import Flow, Optimizer, Policy, Tensor
from precision_lint.keras.queries import live_policies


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

    @property
    def by_hand(self) -> bool:
        """Whether the optimizer's scale came in by arithmetic, and not through its methods."""
        flow = self.flow
        return flow.scaled is None and flow.unscaled is None and not self.untouched_by_scale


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


def _where_always(facts: Facts, holds: Callable[[Step], bool]) -> Iterator[tuple[Call, Step]]:
    """The steps of each `apply_gradients` at which something holds on every visit and path."""
    for visits in by_site(facts.calls(gradients.APPLY)).values():
        every = [(apply, step) for apply in visits for step in steps(apply)]
        if all(holds(step) for _, step in every):
            yield from every


def never_scaled(facts: Facts) -> Iterator[tuple[Call, Step]]:
    """Where an optimizer that scales is given gradients that no path has scaled."""
    for apply, step in _where_always(facts, lambda step: step.untouched_by_scale):
        if step.scales and not _scale_is_one(step.optimizer):
            yield apply, step


def unseen_wrappers(facts: Facts) -> Iterator[tuple[Call, Call]]:
    """Where an unknown optimizer takes an unscaled step, in a run whose wrapper takes none."""

    def unknown_and_unscaled(step: Step) -> bool:
        return step.optimizer is None and step.untouched_by_scale and not step.flow.manual

    trained = facts.calls("compile", gradients.APPLY, "minimize")
    in_use = {o.made.site for c in trained for o in c.scalers.of(Optimizer) if o.made is not None}
    for apply, step in _where_always(facts, unknown_and_unscaled):
        for made in apply.episode.calls(symbols.WRAPPER):
            earlier = made.order < apply.order and possible(made.condition, step.condition)
            if earlier and made.site not in in_use:
                yield apply, made


def scaled_and_back(facts: Facts) -> Iterator[tuple[Call, Step]]:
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
