from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import events, queries
from precision_lint.interpreter.facts import Facts


@rule("PRC407", "policy-with-graph-rewrite")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A mixed policy and the graph rewrite are both switched on.

    Each is a whole way to do mixed precision. Keras 2 raises for the pair, and with Keras 3 or
    `auto_mixed_precision` the rewrite silently overrides the layers that were kept in float32.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        tf.config.optimizer.set_experimental_options({"auto_mixed_precision": True})

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

    Fix: None.
    """
    for call in facts.events(events.RewriteEnabled, events.RewriteOption):
        later = call.run.history(events.RewriteDisabled)
        if any(other.order > call.order for other in later):
            continue
        for condition in call.on if isinstance(call, events.RewriteOption) else [call.condition]:
            for policy in queries.policies_with(call, condition):
                if policy.is_mixed and policy.set_by is not None:
                    yield Finding(
                        call.site,
                        f"the graph rewrite can be on together with {policy.origin}",
                        "keep the policy, and drop the rewrite",
                        None,
                        set_at([policy.origin]),
                    )
