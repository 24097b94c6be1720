from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import legacy, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts


@rule("PRC110", "legacy-subclass")
def check(facts: Facts) -> Iterator[Finding[Use]]:
    """A class derives from the legacy `Policy` or `LossScaleOptimizer`.

    The stable classes take other arguments, and the wrapper's internals differ in every version.

    Bad:
        class Half(tf.keras.mixed_precision.experimental.Policy):
            def __init__(self):
                super().__init__("mixed_float16")

    Good:
        class Half(tf.keras.mixed_precision.Policy):
            def __init__(self):
                super().__init__("mixed_float16")

    Fix: Safe for a policy that has nothing to do with loss scales. Otherwise none.
    """
    for use in legacy.uses(facts, symbols.POLICY, symbols.WRAPPER):
        if use.role == "base" and not use.only_detached:
            yield use.finding(f"derive from `mixed_precision.{use.symbol.kind}`")
