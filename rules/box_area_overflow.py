from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks import guesses
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import ExtentsMultiplied


@rule("PRC223", "box-area-overflow", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """The area of a box is computed in float16.

    A box of 256 by 256 pixels has an infinite area, and its overlap with any other is then zero or
    NaN. An area is the product of two differences, in code that names boxes or their overlap.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Area(keras.layers.Layer):
            def call(self, boxes):
                return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Area(keras.layers.Layer):
            def call(self, boxes):
                boxes = tf.cast(boxes, tf.float32)
                return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])

    Bad in PyTorch:
        boxes = boxes.half()
        area = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])

    Good:
        boxes = boxes.float()
        area = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])

    Fix: None: the coordinates are rounded too, so they should be float32 from their source on.
    """
    first = {area.site.scope: area for area in facts.observed(ExtentsMultiplied)[::-1]}
    for area in first.values():
        if guesses.is_about_boxes(area.site):
            message = f"an area above 256 by 256 is inf in float16, under {area.policy}"
            advice = "cast the coordinates to float32"
            yield Finding(area.site, message, advice, None, set_at([area.policy]))
