from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import legacy
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts


@rule("PRC109", "policy-serialization")
def check(facts: Facts) -> Iterator[Finding[Use]]:
    """The private `policy.serialize` and `policy.deserialize` are gone.

    A policy is fully described by its name.

    Bad:
        from keras.mixed_precision import policy

        config = policy.serialize(layer.dtype_policy)

    Good:
        config = layer.dtype_policy.name

    Fix: Safe. It writes a helper that keeps the stored format, and that raises on a config with
    a loss scale. Unsafe if the project gives any policy a loss scale.
    """
    for use in legacy.uses(facts, "serialize", "deserialize"):
        if use.role != "holder":
            yield use.finding("store the policy's `name`, and rebuild it with `Policy(name)`")
