from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import Refused


@rule("PRC212", "no-cpu-kernel", default=False, targets=ANY)
def check(facts: Facts) -> Iterator[Finding[Refused]]:
    """A function gets half precision, for which it has a kernel on a GPU only.

    The model trains, and then raises in a test or a server that has only a CPU. That may never
    happen, so it is off by default.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Pool(keras.layers.Layer):
            def call(self, x):
                return tf.nn.max_pool3d(x, 2, 2, "VALID")

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Pool(keras.layers.Layer):
            def call(self, x):
                return tf.cast(tf.nn.max_pool3d(tf.cast(x, tf.float32), 2, 2, "VALID"), x.dtype)

    Bad in PyTorch:
        pooled = F.avg_pool3d(x.half(), 2)

    Good:
        pooled = F.avg_pool3d(x.float(), 2).half()

    Fix: Unsafe: the arguments are cast to float32 and the result back, which is slower on a GPU.
    """
    for use in {use.site: use for use in facts.observed(Refused) if use.cpu_only}.values():
        message = f"`{use.function}` has no {use.dtype} kernel on a CPU, under {use.policy}"
        advice = "cast its arguments to float32, and the result back"
        yield Finding(use.site, message, advice, use, set_at([use.policy]))
