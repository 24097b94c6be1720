"""The command line: `precision-lint [PATHS]`, `precision-lint rule` and `precision-lint verify`."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence
from importlib import import_module

_SUBCOMMANDS = {"rule": "precision_lint.cli.rule", "verify": "precision_lint.verify.command"}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that the arguments name, importing only that one, and exit."""
    args = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    name, module = "precision-lint", "precision_lint.cli.check"
    if args and args[0] in _SUBCOMMANDS:
        name, module = f"{name} {args[0]}", _SUBCOMMANDS[args.pop(0)]
    try:
        import_module(module).app(args=args, prog_name=name)
    except Exception:  # Python would exit with 1, which means "findings" here.
        import traceback

        traceback.print_exc()
        print(f"error: {name} crashed; this is a bug, so please report it", file=sys.stderr)
        sys.exit(2)
