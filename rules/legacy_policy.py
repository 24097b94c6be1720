from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import legacy, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import Call


@rule("PRC101", "legacy-policy")
def check(facts: Facts) -> Iterator[Finding[Use]]:
    """`experimental.Policy` and `PolicyV1` were removed in TensorFlow 2.9.

    Without a `loss_scale` argument, `mixed_precision.Policy` does the same. With one, see
    `policy-loss-scale`.

    Bad:
        policy = tf.keras.mixed_precision.experimental.Policy("mixed_float16")
        layer = keras.layers.Dense(8, dtype=policy)

    Good:
        policy = tf.keras.mixed_precision.Policy("mixed_float16")
        layer = keras.layers.Dense(8, dtype=policy)

    Fix: Safe. None if the class is handed to code that may pass it a loss scale.
    """
    for use in legacy.uses(facts, symbols.POLICY):
        calls = facts.at(use.site.at(use.site.parent), Call) if use.role == "call" else []
        elsewhere = use.role in ("holder", "base") or any(map(legacy.has_scale, calls))
        if not elsewhere and not use.only_detached:
            yield use.finding("use `mixed_precision.Policy`")
