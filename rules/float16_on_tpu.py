from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import queries


@rule("PRC405", "float16-on-tpu")
def check(facts: Facts) -> Iterator[Finding]:
    """`mixed_float16` is used with `TPUStrategy`.

    A TPU's half type is bfloat16, and Keras 2 refuses loss scaling under this strategy.

    Bad:
        strategy = tf.distribute.TPUStrategy(resolver)
        keras.mixed_precision.set_global_policy("mixed_float16")

    Good:
        strategy = tf.distribute.TPUStrategy(resolver)
        keras.mixed_precision.set_global_policy("mixed_bfloat16")

    Fix: None: the same line may also serve GPUs.
    """
    for strategy in facts.calls("TPUStrategy"):
        for policy in queries.policies_with(strategy):
            if policy.name == "mixed_float16" and policy.set_by is not None:
                yield Finding(
                    policy.set_by.site,
                    f"`mixed_float16` can be in force with the `TPUStrategy` of {strategy.site}",
                    "use `mixed_bfloat16` on a TPU",
                    because=[(strategy.site, "the strategy is made here")],
                )
