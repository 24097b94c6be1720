from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import legacy, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts


@rule("PRC105", "legacy-import")
def check(facts: Facts) -> Iterator[Finding[Use]]:
    """An import or alias names a part of the mixed-precision API that the target lacks.

    That covers `mixed_precision.experimental`, `tf.mixed_precision`, the private modules below
    them, and what is imported from any of these.

    Bad:
        from tensorflow.keras.mixed_precision import experimental as mixed_precision

    Good:
        from tensorflow.keras import mixed_precision

    Fix: Safe. It changes together with every use, in any file, and stays while one of them
    cannot be fixed. A statement that only logs through `device_compatibility_check` is deleted.
    """
    for use in legacy.uses(facts):
        if use.role == "holder" and not use.only_detached:
            yield use.finding("use the public `tf.keras.mixed_precision`")
        elif use.symbol.kind == symbols.DEVICE_CHECK:
            yield use.finding("delete it: it only logs whether the GPU gains from float16")
        elif use.symbol.kind == symbols.OTHER and not use.symbol.detached:
            yield use.finding("the public API has no equivalent, so this needs another design")
