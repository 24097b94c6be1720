from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import LossScaled


@rule("PRC208", "float16-loss-scaled")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A loss is scaled while it is itself float16.

    At the default scale of 32768, any loss of 2 or more becomes infinite, and the scale itself
    cannot grow past 65504.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(keras.layers.Dense(1)(x))
            scaled_loss = optimizer.get_scaled_loss(loss)

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(keras.layers.Dense(1, dtype="float32")(x))
            scaled_loss = optimizer.get_scaled_loss(loss)

    Fix: Unsafe: it casts the loss to float32 first, so steps that overflowed are now taken.
    """
    for call in facts.events(LossScaled):
        if policy := call.float16_under:
            message = f"this loss is float16 under {policy}, and 2 times 32768 is inf"
            advice = "compute the loss in float32"
            yield Finding(call.site, message, advice, None, set_at([policy]))
