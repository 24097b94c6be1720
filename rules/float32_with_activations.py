from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts
from precision_lint.analysis.modules import Site
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import numerics, queries


@rule("PRC204", "float32-with-activations")
def check(facts: Facts) -> Iterator[Finding]:
    """A tensor that is always float32 is combined with half-precision activations.

    It comes from a cast to `float32` or `floatx()`, or from a function such as `tf.zeros` whose
    dtype was left out. TensorFlow raises, but only on the path that reaches it, such as training.
    `keras.ops` silently carries on in float32.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Jitter(keras.layers.Layer):
            def call(self, x):
                return x + tf.random.normal(tf.shape(x))

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Jitter(keras.layers.Layer):
            def call(self, x):
                return x + tf.random.normal(tf.shape(x), dtype=x.dtype)

    Fix: Safe where it could only raise: the tensor is cast where it meets the activations. Unsafe
    under `keras.ops`. None if it was cast up on purpose or would not fit in half precision.
    """
    grouped: dict[Site, list[numerics.Clash]] = {}
    for clash in numerics.clashes(facts):
        grouped.setdefault(clash.source.site, []).append(clash)
    for source, clashes in grouped.items():
        first = clashes[0]
        here = first.operation.site
        nearby = source.module is here.module and source.scope is here.scope
        site = source if nearby and first.source.how != "upcast" else here
        dtype = first.policy.compute_dtype
        made = (
            "this tensor" if site == first.source.site else f"the tensor from {first.source.site}"
        )
        places = [(c.operation.site, "they meet here") for c in clashes]
        places += [(c.source.site, "this is float32") for c in clashes]
        yield Finding(
            site,
            f"{made} is float32, and meets {dtype} activations under {queries.under(first.policy)}",
            "follow the activations' dtype, with `x.dtype` or `self.compute_dtype`",
            clashes,
            [place for place in places if place[0] != site] + queries.set_at([first.policy]),
        )
