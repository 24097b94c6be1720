from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks import guesses
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import ExtentsMultiplied, WideReduction


@rule("PRC206", "reduction-overflow", default=False, targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A sum, variance or norm runs over large axes in float16, or an area is computed in it.

    float16 ends at 65504, which the sum over one 256 by 256 image of ones already passes. A
    reduction counts as large if it has no `axis`, or runs over two or more. An area is the product
    of two differences, as of a box in pixels. Sizes are not known, and about
    half of its findings on real code are on small tensors, so it is off by default.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Area(keras.layers.Layer):
            def call(self, image):
                return tf.reduce_sum(image, axis=[1, 2])

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Area(keras.layers.Layer):
            def call(self, image):
                return tf.reduce_sum(tf.cast(image, tf.float32), axis=[1, 2])

    Bad in PyTorch:
        total = image.half().sum()

    Good:
        total = image.float().sum()

    Fix: None: what follows has to stay in float32 until the value is small again.
    """
    for reduction in facts.observed(WideReduction):
        over = "several axes" if reduction.several else "everything"
        risk = f"`{reduction.name}` over {over} can pass 65504, the end of float16"
        message = f"{risk}, under {reduction.policy}"
        advice = 'cast its input to float32, or give the layer `dtype="float32"`'
        yield Finding(reduction.site, message, advice, None, set_at([reduction.policy]))
    for area in {area.site: area for area in facts.observed(ExtentsMultiplied)}.values():
        message = f"an area above 256 by 256 is inf in float16, under {area.policy}"
        advice = "cast the coordinates to float32"
        unless = "PRC223" if guesses.is_about_boxes(area.site) else None
        yield Finding(area.site, message, advice, None, set_at([area.policy]), unless=unless)
