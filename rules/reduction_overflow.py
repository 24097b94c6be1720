from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts, Operation
from precision_lint.analysis.objects import Seq
from precision_lint.analysis.values import NONE
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import numerics, operations, queries


@rule("PRC206", "reduction-overflow", default=False)
def check(facts: Facts) -> Iterator[Finding]:
    """A sum, variance or norm runs over large axes in float16.

    float16 ends at 65504, which the sum over one 256 by 256 image of ones already passes. A
    reduction counts as large if it has no `axis`, or runs over two or more. Sizes are not known,
    and about half of its findings on real code are on small tensors, so it is off by default.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Area(keras.layers.Layer):
            def call(self, image):
                return tf.reduce_sum(image, axis=[1, 2])

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Area(keras.layers.Layer):
            def call(self, image):
                return tf.reduce_sum(tf.cast(image, tf.float32), axis=[1, 2])

    Fix: None: what follows has to stay in float32 until the value is small again.
    """
    for operation in facts.events(Operation, *operations.RANGE_SENSITIVE):
        axis = (
            operation.args
            and operation.args.get(operations.AXIS_POSITIONS.get(operation.name, 1), "axis", "axes")
        ) or NONE
        listed = axis.only(Seq)
        many = listed is not None and len(listed.exactly() or ()) > 1
        if operation.args is None or operation.args.more or not (many or axis.literal() is None):
            continue
        for traits, _ in numerics.half_operands(operation, "float16"):
            if traits.policy is not None and not traits.bounded:
                yield Finding(
                    operation.site,
                    f"`{operation.name}` over "
                    f"{'several axes' if many else 'everything'} can pass "
                    f"65504, the end of float16, under {queries.under(traits.policy)}",
                    'cast its input to float32, or give the layer `dtype="float32"`',
                    because=queries.set_at([traits.policy]),
                )
