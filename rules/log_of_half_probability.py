from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import LogOfProbability


@rule("PRC215", "log-of-half-probability", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """The logarithm is taken of a float16 softmax or sigmoid.

    A probability is zero once its logit is 17 behind, and `1 - p` at a logit of 8. An epsilon
    below 1e-4 does not help, since the gradient of the logarithm then overflows.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Surprise(keras.layers.Layer):
            def call(self, logits):
                return -tf.math.log(tf.nn.softmax(logits))

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Surprise(keras.layers.Layer):
            def call(self, logits):
                return -tf.nn.log_softmax(logits)

    Bad in PyTorch:
        surprise = -logits.half().softmax(-1).log()

    Good:
        surprise = -logits.half().log_softmax(-1)

    Fix: None: use `log_softmax` or `log_sigmoid`, or compute the probability in float32.
    """
    for use in {use.site: use for use in facts.observed(LogOfProbability)}.values():
        message = f"this probability can be 0 in float16, under {use.policy}, so its log is -inf"
        advice = "use `log_softmax` or `log_sigmoid`, or compute the probability in float32"
        yield Finding(use.site, message, advice, None, set_at([use.policy]))
