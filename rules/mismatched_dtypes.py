from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import queries
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import Mismatch


@rule("PRC209", "mismatched-dtypes")
def check(facts: Facts) -> Iterator[Finding[list[Mismatch]]]:
    """An integer, boolean or float64 tensor is combined with activations of another dtype.

    TensorFlow raises, but for `*` with a boolean, whose product newer versions make a boolean. It
    is the usual result of a lost cast, or of a NumPy array, which is float64 unless it is told
    otherwise. Only layers under a half policy are checked.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Positive(keras.layers.Layer):
            def call(self, x):
                return x * (x > 0)

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Positive(keras.layers.Layer):
            def call(self, x):
                return x * tf.cast(x > 0, x.dtype)

    Fix: Safe where it could only raise: the tensor is cast to the dtype of the activations.
    Positions and angles go to float32 instead, and what is computed from them is cast back.
    """
    grouped: dict[object, list[Mismatch]] = {}
    for clash in facts.observed(Mismatch):
        if clash.stray.dtype != "float32" and not queries.operators_promote(facts):
            grouped.setdefault(clash.site, []).append(clash)
    for clashes in grouped.values():
        first = clashes[0]
        source = (
            [(first.source.site, f"this is {first.stray.dtype}")] if first.source.function else []
        )
        yield Finding(
            first.site,
            f"{first.stray.dtype} meets {first.lead.dtype} here, under {first.policy}",
            f"cast the {first.stray.dtype} tensor to the dtype of the other",
            clashes,
            source + set_at([first.policy]),
        )
