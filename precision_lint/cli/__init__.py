"""The command line: `precision-lint [PATHS]`, `precision-lint rule` and `precision-lint verify`."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from precision_lint.cli.options import everyday

_SUBCOMMANDS = {"rule": "precision_lint.cli.rule", "verify": "precision_lint.verify.command"}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that the arguments name, and exit."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:  # Python would exit with 1, which means "findings" here.
        import traceback

        traceback.print_exc()
        print("error: precision-lint crashed; this is a bug, so please report it", file=sys.stderr)
        sys.exit(2)


def _dispatch(args: list[str]) -> None:
    """Import only the command that runs."""
    if args and args[0] in _SUBCOMMANDS:
        import_module(_SUBCOMMANDS[args[0]]).app(
            args=args[1:], prog_name=f"precision-lint {args[0]}"
        )
        return
    # The process ends with the run, so looking through its trees for garbage would be wasted.
    gc.disable()
    atexit.register(gc.freeze)
    if (options := everyday(args)) is not None:
        from precision_lint.cli.check import run

        sys.exit(run(options))
    else:
        from precision_lint.cli.command import app

        app(args=args, prog_name="precision-lint")
