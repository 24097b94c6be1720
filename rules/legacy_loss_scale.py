from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import legacy, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts


@rule("PRC106", "legacy-loss-scale")
def check(facts: Facts) -> Iterator[Finding[Use]]:
    """`DynamicLossScale`, `FixedLossScale` and `LossScale` are left only in `tf.compat.v1`.

    No Keras optimizer takes them any more: their settings are now arguments of
    `LossScaleOptimizer`.

    Bad:
        scale = tf.mixed_precision.experimental.DynamicLossScale(increment_period=500)

    Good:
        optimizer = tf.keras.mixed_precision.LossScaleOptimizer(
            keras.optimizers.SGD(), dynamic_growth_steps=500
        )

    Fix: Safe. An object that only configures one wrapper or policy is folded into it, and any
    other is taken from `tf.compat.v1.mixed_precision`.
    """
    for use in legacy.uses(facts, *symbols.SCALES, symbols.V1_WRAPPER):
        if use.role != "holder":
            yield use.finding("pass its settings to `LossScaleOptimizer`, or use `tf.compat.v1`")
