from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import queries
from precision_lint.keras.objects import Policy


@rule("PRC123", "clear-session-resets-policy", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding]:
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

    Fix: Safe. It restores the policy after the call.
    """
    for episode in facts.episodes:
        in_use = [layer.policy for layer in episode.layers]
        in_use += [call.policy for call in episode.calls("compile", "fit")]
        for policy in (policy for value in in_use for policy in value.of(Policy)):
            if policy.name != "float32" or policy.scale or "loss_scale" in policy.cells:
                for cleared in policy.cleared_by:
                    yield Finding(
                        cleared.site,
                        "Keras 3 resets the policy here, and layers are built afterwards",
                        "set the policy again after this call",
                        because=queries.set_at([policy]),
                    )
