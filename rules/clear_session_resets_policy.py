from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import events, queries
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.interpreter.facts import Facts


@rule("PRC123", "clear-session-resets-policy", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding[Policy]]:
    """On Keras 3, `clear_session()` puts the policy back to float32.

    Keras 2 kept it. Layers built afterwards silently run in float32, without loss scaling.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        keras.backend.clear_session()
        layer = keras.layers.Dense(8)

    Good:
        keras.backend.clear_session()
        keras.mixed_precision.set_global_policy("mixed_float16")
        layer = keras.layers.Dense(8)

    Fix: It restores the policy after the call. That is safe for code that raises on Keras 3, or
    whose requirements rule it out. It is unsafe for any other, which may want float32 afterwards.
    """
    for run in facts.runs:
        in_use = [layer.policy for layer in queries.layers_of(run)]
        in_use += [call.policy for call in run.history(events.Compiled, events.Fitted)]
        for policy in (policy for value in in_use for policy in value.of(Policy)):
            if policy.name != "float32" or policy.scale or policy.carries_scale:
                for cleared in policy.cleared_by:
                    yield Finding(
                        cleared.site,
                        "Keras 3 resets the policy here, and layers are built afterwards",
                        "set the policy again after this call",
                        policy,
                        set_at([policy.origin]),
                    )
