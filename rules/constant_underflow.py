from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.dtypes import is_cast
from precision_lint.tensors.observations import Unrepresentable


@rule("PRC203", "constant-underflow", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[Unrepresentable]]:
    """A constant below 3e-8 meets a float16 tensor, and becomes zero.

    An epsilon that is zero no longer guards a division, a square root or a logarithm.
    bfloat16 has the range of float32, and is not affected. In PyTorch, the default epsilon of
    `normalize` is such a constant. It is reported on what has left a region, or under an assumed
    cast.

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
        # Only a vector of zeros needs the epsilon of `normalize`.
        is_cast_in_code = is_cast(use.policy.name) and use.policy.site is not None
        is_unlikely = use.name == "normalize" and (is_cast_in_code or use.policy.project_wide)
        if abs(use.number) < 1 and not is_unlikely:
            message = f"{use.shown} is 0 in float16, under {use.policy}"
            advice = "compute this in float32 and cast the result back, or use at least 1e-4"
            yield Finding(use.site, message, advice, use, set_at([use.policy]))
