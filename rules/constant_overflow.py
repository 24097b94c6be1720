from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import Unrepresentable


@rule("PRC202", "constant-overflow", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[Unrepresentable]]:
    """A constant beyond 65504 meets a float16 tensor, and becomes infinite.

    The usual case is an attention mask: `0 * -inf` is NaN at every position that is not masked.
    bfloat16 has the range of float32, and is not affected.

    In PyTorch, `masked_fill` raises on such a constant.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Attention(keras.layers.Layer):
            def call(self, scores, mask):
                return scores + tf.cast(mask, scores.dtype) * -1e9

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Attention(keras.layers.Layer):
            def call(self, scores, mask):
                return tf.cast(scores, tf.float32) + tf.cast(mask, tf.float32) * -1e9

    Bad in PyTorch:
        with torch.autocast("cuda"):
            scores = (q @ k).masked_fill(mask, -1e9)

    Good:
        with torch.autocast("cuda"):
            scores = (q @ k).masked_fill(mask, float("-inf"))

    Fix: Unsafe, since the numbers change: a mask becomes -1e4. None for any other constant.
    In PyTorch, `masked_fill` gets the lowest number of the dtype.
    """
    for use in facts.observed(Unrepresentable):
        # An infinite bound is as good as a distant one.
        if abs(use.number) > 1 and use.name not in ("maximum", "minimum", "clip"):
            infinity = "-inf" if use.number < 0 else "inf"
            because = set_at([use.policy])
            if use.operation.statement is not use.site.statement:
                because.insert(0, (use.operation, "it becomes float16 here"))
            message = f"{use.shown} is {infinity} in float16, under {use.policy}"
            advice = "use it only in float32, or stay within ±65504, as a mask of -1e4 does"
            yield Finding(use.site, message, advice, use, because)
