from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import legacy


@rule("PRC107", "get-layer-policy")
def check(facts: Facts) -> Iterator[Finding]:
    """`get_layer_policy` was removed in TensorFlow 2.9.

    A layer's policy is its `dtype_policy`.

    Bad:
        policy = tf.keras.mixed_precision.experimental.get_layer_policy(layer)

    Good:
        policy = layer.dtype_policy

    Fix: Safe.
    """
    for use in legacy.uses(facts, "get_layer_policy"):
        if use.role != "holder":
            yield use.finding("read the layer's `dtype_policy`")
