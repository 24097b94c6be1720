from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, queries
from precision_lint.interpreter.facts import Facts


@rule("PRC405", "float16-on-tpu")
def check(facts: Facts) -> Iterator[Finding[None]]:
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
    for strategy in facts.events(events.StrategyMade):
        for policy in queries.policies_with(strategy):
            if (
                strategy.kind == "TPUStrategy"
                and policy.name == "mixed_float16"
                and policy.set_by is not None
            ):
                yield Finding(
                    policy.set_by.site,
                    f"`mixed_float16` can be in force with the `TPUStrategy` of {strategy.site}"
                    ", and TPUs compute in bfloat16",
                    "use `mixed_bfloat16` on a TPU",
                    None,
                    [(strategy.site, "the strategy is made here")],
                )
