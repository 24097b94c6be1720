"""`precision-lint rule [CODE]`."""

import sys
from typing import Annotated

from typer import Argument

from precision_lint.cli import terminal
from precision_lint.engine import registry
from precision_lint.report import rule_page


def rule(
    code: Annotated[
        str | None, Argument(metavar="[CODE]", help="A code, a name or a code prefix.")
    ] = None,
) -> None:
    """Explain a rule, or list them all."""
    if code is None:
        rules = registry.rules().values()
        width = max(len(each.name) for each in rules)
        for each in rules:
            state = "" if each.default else " (off by default)"
            terminal.emit(f"{each.code}  {each.name:<{width}}  {each.summary}{state}\n")
    elif named := registry.CATALOGUE.matching(code) or registry.CATALOGUE.matching(code.upper()):
        terminal.emit("\n\n".join(rule_page.plain(registry.rules()[each]) for each in named))
    else:
        terminal.error(registry.CATALOGUE.unknown(code))
        sys.exit(2)
