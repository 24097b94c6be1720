from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.dtypes import EXACT_INTEGERS
from precision_lint.tensors.observations import RoundedIds


@rule("PRC217", "ids-in-half")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """Token or class ids pass through a half dtype on their way to a lookup.

    An `Input` is float32 unless it is told otherwise, and a layer casts a float input to its
    compute dtype. bfloat16 then merges the ids above 256, and float16 those above 2048.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")

        class Words(keras.layers.Layer):
            def build(self, shape):
                self.table = keras.layers.Embedding(5000, 8)

            def call(self, ids):
                return self.table(ids)

        vectors = Words()(keras.Input((16,)))

    Good:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")

        class Words(keras.layers.Layer):
            def build(self, shape):
                self.table = keras.layers.Embedding(5000, 8)

            def call(self, ids):
                return self.table(ids)

        vectors = Words()(keras.Input((16,), dtype="int32"))

    Fix: Unsafe: the `Input` becomes int32, which its other uses may not take. None for a cast.
    """
    for use in {use.site: use for use in facts.observed(RoundedIds)}.values():
        limit = EXACT_INTEGERS[use.dtype]
        yield Finding(
            use.site,
            f"these ids pass through {use.dtype}, which counts only to {limit}, under {use.policy}"
            ", so larger ids change",
            "keep them in an integer dtype",
            None,
            [(use.lookup, "they are looked up here"), *set_at([use.policy])],
        )
