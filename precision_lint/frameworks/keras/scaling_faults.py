"""Finds the faults of loss scaling by following each gradient from its tape to its optimizer."""

import ast
from collections.abc import Iterator

from precision_lint.frameworks.keras import events, queries, training
from precision_lint.frameworks.keras.objects import Layer, Optimizer, Policy
from precision_lint.frameworks.keras.training import Step
from precision_lint.tensors.scaling import Call, GradientsApplied, GradientsMeasured, LossScaled
from precision_lint.tensors.tensor import scalings_of
from precision_lint.training.events import HalfWeights
from precision_lint.training.faults import Fault, Round, Training
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


class KerasTraining(Training):
    def without_scaler(self) -> Iterator[Fault]:
        scaling: dict[ast.AST, set[Site]] = {}
        for call in self.facts.events(LossScaled):
            if call.method == "get_scaled_loss":
                scaling.setdefault(call.site.scope, set()).add(call.site)
        advice = "wrap the optimizer in `LossScaleOptimizer`, and scale the loss in the tape"
        for apply in self.facts.events(GradientsApplied):
            steps = training.steps(apply)
            plain = all(s.optimizer and not s.scales and not s.flow.manual for s in steps)
            # A step may scale its loss on some other path, as under an `isinstance` test.
            nearby = scaling.get(apply.site.scope, ())
            if not plain or any(training.same_receiver(site, apply.site) for site in nearby):
                continue
            for step in steps:
                policy, taken = training.float16_policy(apply, step), step.flow.taken
                is_exposed = taken and taken.saw_half and step.untouched_by_scale
                if policy and taken and is_exposed and not _is_turned_off(apply):
                    places = Round(step=apply.site)
                    yield Fault(taken.site, "", advice, (apply, step), places, policy.origin)

    def loss_not_scaled(self) -> Iterator[Fault]:
        advice = "pass the loss through `optimizer.{}` inside the tape".format
        for apply, step in training.never_scaled(self.facts):
            taken, subject = step.flow.taken, (apply, step)
            if taken is None or step.flow.manual or (step.optimizer and step.optimizer.assumed):
                continue
            policies = [p for p, _ in queries.live_policies(apply.policy, step.condition)]
            places = _round(apply, step)
            if apply.site.module.target == "keras3":
                ported = "PRC122" if training.predates_keras3(self.facts, apply) else None
                yield Fault(
                    taken.site, "divided", advice("scale_loss"), subject, places, None, ported
                )
            elif not all(policy.compute_dtype == "bfloat16" for policy in policies):
                yield Fault(taken.site, "unprotected", advice("get_scaled_loss"), subject, places)
        for apply, step in training.scaled_too_late(self.facts):
            if taken := step.flow.taken:
                places = _round(apply, step)
                yield Fault(taken.site, "late", advice("scale_loss"), (apply, step), places)

    def not_unscaled(self) -> Iterator[Fault]:
        for apply in self.facts.events(GradientsApplied):
            steps = training.steps(apply)
            for step in steps:
                scaled, taken = step.flow.scaled, step.flow.taken
                if scaled is None or taken is None or step.flow.manual or step.flow.power < 1:
                    continue
                if step.flow.native:
                    scalers = scaled.scalers.of(Optimizer)
                    by_wrapper = scalers and all(o.scaling != "none" for o in scalers)
                    wrong = by_wrapper and all(s.optimizer and not s.scales for s in steps)
                    advice = "apply them with the optimizer whose `scale_loss` was used"
                else:
                    ours = [s for s in steps if s.flow.taken and s.flow.taken.site == taken.site]
                    wrong = not any(s.flow.unscaled for s in ours)
                    advice = "pass them through `optimizer.get_unscaled_gradients` first"
                if wrong:
                    yield Fault(apply.site, "scaled", advice, step, Round(scaled.site))

    def unscaled_twice(self) -> Iterator[Fault]:
        by_hand = "by hand", "pass scaled gradients"
        for apply in self.facts.events(GradientsApplied):
            steps = training.steps(apply)
            some_scaled = any(step.flow.scaled for step in steps)
            for step in steps:
                flow, subject = step.flow, (apply, step)
                if flow.manual or flow.taken is None:
                    continue
                if flow.unscaled and flow.power < 0 and (flow.scaled or not some_scaled):
                    site, places = flow.unscaled.site, Round(backward=flow.taken.site)
                    if flow.scaled:
                        yield Fault(site, "again", "remove this call", subject, places)
                    else:
                        yield Fault(site, "never", "differentiate the scaled loss", subject, places)
                elif _is_unscaled_by_hand(step) and all(s.flow.power < 1 for s in steps):
                    yield Fault(apply.site, *by_hand, subject, Round())
        for apply, step in training.scaled_and_back(self.facts):
            if apply.site.module.target == "keras3":
                ported = "PRC122" if training.written_for_keras2(apply) else None
                yield Fault(apply.site, *by_hand, (apply, step), Round(), unless=ported)

    def used_while_scaled(self) -> Iterator[Fault]:
        applied: dict[Call | None, list[tuple[GradientsApplied, Step]]] = {}
        for apply in self.facts.events(GradientsApplied):
            for step in training.steps(apply):
                applied.setdefault(step.flow.taken, []).append((apply, step))
        advice = "unscale them first, or let the inner optimizer clip with `global_clipnorm`"
        for call in self.facts.events(GradientsMeasured):
            flows = scalings_of(call.tensors)
            if not call.live or call.allows_for_scale or any(f.unscaled for f in flows):
                continue
            variant = "clipped" if call.api and "clip" in call.api.name else "measured"
            for flow in flows:
                steps, scaled = applied.get(flow.taken, []), flow.scaled
                if not scaled or flow.power < 1 or flow.manual or not (steps or call.recorded):
                    continue
                scalers = scaled.scalers.items
                if not all(isinstance(o, Optimizer) and o.scaling == "none" for o in scalers):
                    yield Fault(call.site, variant, advice, steps, Round(scaled.site))

    def float16_weights(self) -> Iterator[Fault]:
        advice = "set the policy `mixed_float16`, which keeps them in float32"
        for call in self.facts.events(events.Fitted, GradientsApplied, events.Minimized):
            model = call.receiver.only(Layer)
            for value in [model.policy] if model else queries.policies_before(call):
                for policy, _ in queries.live_policies(value, call.condition):
                    if policy.name == "float16" and policy.set_by is not None:
                        places = Round(step=call.site)
                        yield Fault(policy.set_by.site, "rounded", advice, None, places)

    def bfloat16_weights(self) -> Iterator[tuple[HalfWeights, Site]]:
        """No rate is large enough, since the state of Keras's optimizers is rounded too."""
        for call in self.facts.events(events.Fitted):
            compiles = (
                each
                for each in call.run.history(events.Compiled)[::-1]
                if each.order < call.order and each.receiver.items == call.receiver.items
            )
            compiled = next(compiles, None)
            optimizer = compiled and compiled.result.only(Optimizer)
            if not optimizer or optimizer.cls or not optimizer.made:
                continue
            if not call.live or self.facts.is_test(call.run):
                continue
            made = call.run.history(events.LayerMade)
            policies = [each.policy.only(Policy) for each in made if each.live and each.computes]
            pure = [policy for policy in policies if policy and policy.name == "bfloat16"]
            if pure and not any(policy is None or policy.is_mixed for policy in policies):
                place = _where_named(pure[0], call.site) or call.site
                yield HalfWeights("bfloat16", place, True, optimizer.made.site), call.site


def _where_named(policy: Policy, near: Site) -> Site | None:
    """Where a policy is set, or else the only place in a module that spells its name."""
    if policy.set_by is not None:
        return policy.set_by.site
    spelt = [node for node in near.module.parents if syntax.literal(node) == policy.name]
    return near.at(spelt[0]) if len(spelt) == 1 else None


def _round(apply: GradientsApplied, step: Step) -> Round:
    made = step.optimizer and step.optimizer.made
    return Round(step=apply.site, scaler=made.site if made else None)


def _is_turned_off(apply: Call) -> bool:
    """Whether the program asked `compile` not to scale this optimizer."""
    compiles = apply.run.history(events.Compiled)
    return any(set(call.result.items) & set(apply.receiver.items) for call in compiles)


def _is_unscaled_by_hand(step: Step) -> bool:
    scaled = None if step.flow.unscaled else step.flow.scaled
    return bool(scaled and scaled.method == "scale_loss" and (step.scales or not step.optimizer))
