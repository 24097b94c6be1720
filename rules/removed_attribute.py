import ast
from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import events, legacy, queries, vocabulary
from precision_lint.frameworks.keras.events import Access
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.interpreter.facts import Facts, by_site
from precision_lint.interpreter.values import Unknown
from precision_lint.workspace import syntax


@rule("PRC111", "removed-attribute")
def check(facts: Facts) -> Iterator[Finding[legacy.Owner]]:
    """A policy, wrapper or layer has lost the attribute that is used here.

    Policies have no `loss_scale` or `should_cast_variables`, and a wrapper's `loss_scale` is no
    longer an object to call. Keras 3 also drops `_compute_dtype` and `experimental_autocast`.

    Bad:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        print(optimizer.loss_scale())

    Good:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        print(optimizer.loss_scale)

    Fix: Safe. `policy.loss_scale` becomes `"dynamic"`, a number or `None`, which is unsafe if it
    is printed, and is left if it is used as an object.
    """
    yield from _policy_attributes(facts)
    for site, visits in by_site(a for a in facts.events(Access) if a.name == "loss_scale").items():
        member = syntax.attribute_name(site.parent) in vocabulary.LOSS_SCALE_MEMBERS
        if (site.call or member) and queries.is_wrapper(facts, visits):
            message = "a wrapper's `loss_scale` is no longer a `LossScale` object"
            keras3 = site.module.target == "keras3"
            read = "scale_loss(1.0)" if keras3 else "loss_scale"
            yield Finding(site, message, f"the current scale is `optimizer.{read}`", "wrapper")
    for private in facts.observed(events.PrivateDtypeRead):
        if private.site.module.target == "keras3":
            message = "Keras 3 layers have no `_compute_dtype`"
            yield Finding(private.site, message, "use `compute_dtype`", "layer")
    for weight in facts.observed(events.ExperimentalAutocast):
        if weight.site.module.target == "keras3":
            message = "Keras 3 has no `experimental_autocast`"
            yield Finding(weight.site, message, "use `autocast`", "weight")


def _policy_attributes(facts: Facts) -> Iterator[Finding[legacy.Owner]]:
    accesses = [
        a for a in facts.events(Access) if a.name in ("loss_scale", "should_cast_variables")
    ]
    carried = queries.carries_scales(facts)
    for site, visits in by_site(access for access in accesses if not access.stored).items():
        policies = [policy for visit in visits for policy in visit.receiver.of(Policy)]
        if not isinstance(site.node, ast.Attribute):
            continue
        if site.node.attr == "should_cast_variables":
            if not policies and any(
                type(i) is not Unknown for v in visits for i in v.receiver.items
            ):
                continue
            advice = "compare `compute_dtype` with `variable_dtype`"
            yield Finding(site, "a policy has no `should_cast_variables`", advice, "casts")
        elif any(policy.legacy or not (carried or policy.cls) for policy in policies):
            advice = "keep the scale in a variable of your own, or read it from the optimizer"
            because = set_at(policy.origin for policy in policies)
            yield Finding(site, "a policy has no `loss_scale`", advice, "policy", because)
