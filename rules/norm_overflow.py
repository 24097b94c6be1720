from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import SquaresRooted
from precision_lint.tensors.ranges import SQUARING
from precision_lint.workspace import syntax


@rule("PRC213", "norm-overflow", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A norm is computed from float16 squares, or from a float16 variance.

    The square of 256 is already infinite, and that of 0.0001 is zero. A hand-written RMS norm then
    gives zeros or NaN, and activations grow that large only after hours of training.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Norm(keras.layers.Layer):
            def call(self, x):
                return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, True) + 1e-5)

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Norm(keras.layers.Layer):
            def call(self, x):
                y = tf.cast(x, tf.float32)
                y *= tf.math.rsqrt(tf.reduce_mean(tf.square(y), -1, True) + 1e-5)
                return tf.cast(y, x.dtype)

    Bad in PyTorch:
        x = x.half()
        y = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)

    Good:
        x = x.float()
        y = (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)).half()

    Fix: Unsafe, since the numbers change: the norm is computed in float32, and what is divided by
    it is cast back.
    """
    for use in {use.site: use for use in facts.observed(SquaresRooted)}.values():
        # A variance needs more than one large value, so it takes a known caller to report it.
        is_variance = syntax.called_name(use.site.node) in SQUARING - {"square"}
        if is_variance and use.policy.project_wide:
            continue
        message = f"these squares overflow from 256 in float16, under {use.policy}"
        advice = "compute the norm in float32, and cast the result back"
        yield Finding(use.site, message, advice, None, set_at([use.policy]))
