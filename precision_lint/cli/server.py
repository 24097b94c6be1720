"""`precision-lint server`."""

import sys
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from precision_lint.cli import terminal


def server(
    stdio: Annotated[
        bool, Option("--stdio", help="Changes nothing. Some editors always pass it.")
    ] = False,
) -> None:
    """Run the language server, over standard input and output."""
    if find_spec("pygls") is None:
        terminal.error("the server needs pygls; install precision-lint with its `server` extra")
        sys.exit(2)

    from precision_lint.server.protocol import serve

    sys.exit(serve())
