from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import legacy
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts


@rule("PRC108", "policy-scope")
def check(facts: Facts) -> Iterator[Finding[Use]]:
    """`policy_scope` was private, and has no public replacement.

    The copy under `tensorflow.python.keras` still imports, but no longer affects public layers.

    Bad:
        from keras.mixed_precision.policy import policy_scope

        with policy_scope("mixed_float16"):
            layer = keras.layers.Dense(8)

    Good:
        previous = keras.mixed_precision.global_policy()
        keras.mixed_precision.set_global_policy("mixed_float16")
        try:
            layer = keras.layers.Dense(8)
        finally:
            keras.mixed_precision.set_global_policy(previous)

    Fix: Safe. It writes a context manager of the same name.
    """
    for use in legacy.uses(facts, "policy_scope"):
        if use.role != "holder":
            yield use.finding(
                "save `global_policy()`, set the new one, and restore it in `finally`"
            )
