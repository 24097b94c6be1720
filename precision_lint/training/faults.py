"""The faults of loss scaling, in terms that every framework shares.

Each is a round of training in which a step is missing, repeated or out of order. `Training` finds
them from the order of the events. A framework whose gradients are values, which can be added up,
copied and applied twice, overrides its methods and follows the values. Either way a rule gets a
`Fault`, and words it once.
"""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.training import protocol
from precision_lint.training.events import HalfWeights
from precision_lint.workspace.modules import Site


class Round(NamedTuple):
    """Where the steps of one round are written, as far as they bear on a fault."""

    scale: Site | None = None
    backward: Site | None = None
    unscale: Site | None = None
    step: Site | None = None
    scaler: Site | None = None
    test: Site | None = None
    skip: Site | None = None


_NOTES = {
    "scale": "the loss is scaled here",
    "backward": "the gradients are computed here",
    "unscale": "the gradients are unscaled here",
    "step": "the gradients are applied here",
    "scaler": "the optimizer gets its scale here",
    "test": "this test holds the update back",
    "skip": "this skips the update",
}


class Fault(NamedTuple):
    """`variant` is one of those that the method which finds it lists."""

    site: Site
    variant: str
    help: str
    subject: object
    """What the framework's codemod needs to know."""
    round: Round
    policy: PolicyRef | None = None
    unless: str | None = None

    def finding(self, message: str) -> Finding[object]:
        because = [(site, _NOTES[step]) for step, site in self.round._asdict().items() if site]
        because += set_at([self.policy] if self.policy else [])
        return Finding(self.site, message, self.help, self.subject, because, unless=self.unless)


class Training:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts

    def without_scaler(self) -> Iterator[Fault]:
        """Backward passes through float16 that nothing protects."""
        advice = "take the loss and the step through a `GradScaler`, or use bfloat16"
        for found in protocol.unprotected(self.facts):
            yield Fault(found.backward.site, "", advice, found, Round(), found.work.region.policy)

    def loss_not_scaled(self) -> Iterator[Fault]:
        """The gradients are then `divided` all the same, `unprotected`, or scaled too `late`."""
        for backward, use in protocol.unscaled_backwards(self.facts):
            advice = "call `backward` on `scaler.scale(loss)`"
            yield Fault(backward.site, "divided", advice, use, Round(unscale=use.site))

    def not_unscaled(self) -> Iterator[Fault]:
        """Steps whose gradients are still `scaled`, or are `unchecked` for an overflow."""
        for found in protocol.bypasses(self.facts):
            advice = "remove it" if found.twin else "use `scaler.step(optimizer)`"
            variant = "unchecked" if found.unscaled else "scaled"
            yield Fault(found.step.site, variant, advice, found, Round(found.backward.site))

    def unscaled_twice(self) -> Iterator[Fault]:
        """A division happens `again`, `raises` as it does, may be `repeated` by a loop, follows a
        loss that was `never` scaled, or is done `by hand` and then by the optimizer.
        """
        for found in protocol.repeated_unscales(self.facts):
            site, earlier = found.unscale.site, found.earlier
            if earlier is found.unscale:
                advice = "unscale only where a step or an `update` is sure to follow"
                test, skip = _test_and_jump(found.test) if found.test else (None, None)
                yield Fault(site, "repeated", advice, found, Round(test=test, skip=skip))
            else:
                yield Fault(site, "raises", "remove this call", found, Round(unscale=earlier.site))

    def used_while_scaled(self) -> Iterator[Fault]:
        """Scaled gradients are `clipped` or `measured`."""
        found = {each[0].site.statement: each for each in protocol.scaled_measures(self.facts)}
        for measure, backward, step in found.values():
            advice = "call `scaler.unscale_(optimizer)` first, once for each step"
            if backward.clips_with:
                advice = f"use the library's own `{backward.clips_with}`, which unscales them"
            variant = "clipped" if measure.clips else "measured"
            yield Fault(measure.site, variant, advice, (measure, step), Round(backward.site))

    def float16_weights(self) -> Iterator[Fault]:
        """Their updates are `rounded`, or a scaler `raises` on their gradients."""
        advice = "keep them in float32, and compute under autocast"
        for step, weights in protocol.half_weights(self.facts, "float16"):
            variant = "raises" if step.scaler else "rounded"
            yield Fault(weights.cast, variant, advice, None, Round(step=step.site))

    def bfloat16_weights(self) -> Iterator[tuple[HalfWeights, Site]]:
        """Those that are trained with no float32 copy, each with the place of a step."""
        for step, weights in protocol.half_weights(self.facts, "bfloat16"):
            if weights.every_path and weights.optimizer:
                yield weights, step.site


def _test_and_jump(test: Site) -> tuple[Site, Site | None]:
    body = test.at(test.parent).node_as(ast.If).body
    jumps = (test.at(node) for node in body if isinstance(node, ast.Continue | ast.Return))
    return test, next(jumps, None)
