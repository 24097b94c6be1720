from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import Unrepresentable


@rule("PRC203", "constant-underflow", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[Unrepresentable]]:
    """A constant below 3e-8 meets a float16 tensor, and becomes zero.

    An epsilon that is zero no longer guards a division, a square root or a logarithm.
    bfloat16 has the range of float32, and is not affected. In PyTorch, the default epsilon of
    `normalize` is such a constant.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Normalize(keras.layers.Layer):
            def call(self, x):
                return x / (tf.reduce_max(x, axis=-1, keepdims=True) + 1e-8)

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Normalize(keras.layers.Layer):
            def call(self, x):
                x = tf.cast(x, tf.float32)
                x = x / (tf.reduce_max(x, axis=-1, keepdims=True) + 1e-8)
                return tf.cast(x, self.compute_dtype)

    Bad in PyTorch:
        x = x.half()
        y = x / (x.amax() + 1e-8)

    Good:
        x = x.half()
        y = (x.float() / (x.float().amax() + 1e-8)).half()

    Fix: Unsafe, since the numbers change: the arithmetic that it guards is done in float32, and the
    result is cast back.
    """
    for use in facts.observed(Unrepresentable):
        # Only a vector of zeros needs this epsilon, so it is left alone without a caller in sight.
        if abs(use.number) < 1 and not (use.name == "normalize" and use.policy.project_wide):
            message = f"{use.shown} is 0 in float16, under {use.policy}"
            advice = "compute this in float32 and cast the result back, or use at least 1e-4"
            yield Finding(use.site, message, advice, use, set_at([use.policy]))
