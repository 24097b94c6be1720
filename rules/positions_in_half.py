from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts, Operation
from precision_lint.analysis.values import possible
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import queries, vocabulary
from precision_lint.keras.objects import Tensor


@rule("PRC207", "positions-in-half")
def check(facts: Facts) -> Iterator[Finding]:
    """Positions or a counter are held in a half dtype.

    bfloat16 counts exactly only to 256, and float16 to 2048. Past that, neighbouring positions
    get the same code.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")

        class Positions(keras.layers.Layer):
            def call(self, x):
                return tf.sin(tf.cast(tf.range(tf.shape(x)[1]), x.dtype))

    Good:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")

        class Positions(keras.layers.Layer):
            def call(self, x):
                return tf.cast(tf.sin(tf.cast(tf.range(tf.shape(x)[1]), tf.float32)), x.dtype)

    Fix: None: what follows has to stay in float32 until the value is small again.
    """
    for operation in facts.events(Operation, "cast", "range"):
        for counter, first in (case for _, v in operation.operands for case in v.cases(Tensor)):
            for result, second in operation.result.cases(Tensor):
                traits, largest = result.traits, counter.traits.counts_to or 0
                limit = vocabulary.EXACT_INTEGERS.get(traits.dtype or "")
                if (
                    limit
                    and traits.policy
                    and largest > limit + 1
                    and possible(operation.condition, first, second)
                ):
                    yield Finding(
                        operation.site,
                        f"{traits.dtype} counts only to {limit}, "
                        f"under {queries.under(traits.policy)}",
                        "keep positions in float32, and cast what is computed from them",
                        because=queries.set_at([traits.policy]),
                    )
