from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC001", "syntax-error")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A file or notebook cell cannot be decoded or parsed.

    Code that does not parse is not checked, so a clean run would say nothing about it. This rule
    is on whatever `--select` names, unless it is ignored.

    Bad:
        print "training"

    Good:
        print("training")

    Fix: None.
    """
    return iter(())  # The engine reports it, since such a file yields no facts.
