"""`precision-lint rule [CODE]`."""

from typing import Annotated

import typer

from precision_lint import registry, selection
from precision_lint.cli import terminal
from precision_lint.report import rule_page

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command(context_settings={"help_option_names": ["-h", "--help"]})
def rule(
    code: Annotated[
        str | None, typer.Argument(metavar="[CODE]", help="A code, a name or a code prefix.")
    ] = None,
) -> None:
    """Explain a rule, or list them all."""
    if code is None:
        rules = registry.rules().values()
        width = max(len(each.name) for each in rules)
        for each in rules:
            state = "" if each.default else " (off by default)"
            terminal.emit(f"{each.code}  {each.name:<{width}}  {each.summary}{state}\n")
    elif named := selection.matching(code) or selection.matching(code.upper()):
        terminal.emit("\n\n".join(map(rule_page.plain, named)))
    else:
        terminal.error(selection.unknown_rule(code))
        raise typer.Exit(2)
