from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import legacy
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts


@rule("PRC107", "get-layer-policy")
def check(facts: Facts) -> Iterator[Finding[Use]]:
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
