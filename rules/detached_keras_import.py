from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import legacy, queries, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts


@rule("PRC116", "detached-keras-import")
def check(facts: Facts) -> Iterator[Finding[Use]]:
    """Mixed precision is set up through a copy of Keras that the layers do not use.

    `tensorflow.python.keras` still imports, but it is a separate copy. A policy set through it
    leaves public layers in float32, and nothing is an instance of its classes.

    Bad:
        from tensorflow.python.keras.mixed_precision import policy

        policy.set_global_policy("mixed_float16")

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

    Fix: Safe. None if some layers come from that copy too. If all do, nothing is reported.
    """
    roots = queries.layer_roots(facts)
    for use in legacy.uses(facts) if roots != {symbols.DETACHED_ROOT} else ():
        other = use.symbol.kind == symbols.OTHER and use.symbol.detached
        if legacy.is_merely_detached(facts, use) and not (other and use.holders):
            yield use.finding("use the public `tf.keras.mixed_precision`")
