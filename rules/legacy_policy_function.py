from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import legacy, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts


@rule("PRC102", "legacy-policy-function")
def check(facts: Facts) -> Iterator[Finding[Use]]:
    """`set_policy` and `experimental.global_policy` were removed in TensorFlow 2.9.

    The stable module calls them `set_global_policy` and `global_policy`. It never had a
    `set_policy`, so deleting `.experimental` is not enough.

    Bad:
        tf.keras.mixed_precision.experimental.set_policy("mixed_float16")

    Good:
        tf.keras.mixed_precision.set_global_policy("mixed_float16")

    Fix: Safe.
    """
    for use in legacy.uses(facts, symbols.SETTER, symbols.GETTER):
        if use.role != "holder" and not use.only_detached:
            yield use.finding(f"use `mixed_precision.{use.symbol.kind}`")
