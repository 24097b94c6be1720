from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC002", "unused-suppression", default=False)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A comment suppresses a finding that is not there.

    It would hide a real finding that appears on that line later.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")  # noqa: PRC102

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

    Fix: None.
    """
    return iter(())  # The engine reports it, once every other rule has run.
