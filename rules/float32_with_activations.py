from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.frameworks.findings import Finding
from precision_lint.frameworks.keras import queries
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import Mismatch
from precision_lint.workspace.modules import Site


@rule("PRC204", "float32-with-activations")
def check(facts: Facts) -> Iterator[Finding[list[Mismatch]]]:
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
    under `keras.ops` or NumPy's promotion. None if it was cast up on purpose or would not fit in
    half precision.
    """
    grouped: dict[Site, list[Mismatch]] = {}
    for clash in facts.observed(Mismatch):
        # Keras 3 promotes, which is a fault only if float32 was not asked for.
        symbolic = clash.half.symbolic and clash.site.module.target == "keras3"
        if not symbolic and not (clash.promotes and clash.source.how in ("upcast", "argument")):
            grouped.setdefault(clash.source.site, []).append(clash)
    for source, clashes in grouped.items():
        first = clashes[0]
        nearby = source.module is first.site.module and source.scope is first.site.scope
        site = source if nearby and first.source.how != "upcast" else first.site
        made = "this tensor" if site == source else f"the tensor from {source}"
        places = [*((c.site, "they meet here") for c in clashes), (source, "this is float32")]
        yield Finding(
            site,
            f"{made} is float32, and meets {first.half.dtype} activations under {first.policy}",
            "follow the activations' dtype, with `x.dtype` or `self.compute_dtype`",
            clashes,
            [place for place in places if place[0] != site] + queries.set_at([first.policy]),
        )
