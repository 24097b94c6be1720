from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import events, queries
from precision_lint.interpreter.facts import Facts


@rule("PRC406", "central-storage-strategy")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """`mixed_float16` is used with `CentralStorageStrategy`.

    Its loss scaling does not support that strategy: Keras 2 always raises, and Keras 3 does with
    more than one device. `mixed_bfloat16` needs no scaling, and works.

    Bad:
        strategy = tf.distribute.experimental.CentralStorageStrategy()
        keras.mixed_precision.set_global_policy("mixed_float16")

    Good:
        strategy = tf.distribute.MirroredStrategy()
        keras.mixed_precision.set_global_policy("mixed_float16")

    Fix: None.
    """
    for strategy in facts.events(events.StrategyMade):
        for policy in queries.policies_with(strategy):
            if strategy.kind == "CentralStorageStrategy" and policy.name == "mixed_float16":
                yield Finding(
                    strategy.site,
                    f"this strategy does not support the loss scaling of {policy.origin}",
                    "use `MirroredStrategy`, or `mixed_bfloat16`",
                    None,
                    set_at([policy.origin]),
                )
