"""The command line: `precision-lint [PATHS]`, and one module for each other command.

Each module has a function of its own name, whose parameters are the command's options, and may
have an `EPILOG` for the end of its help.
"""

import atexit
import gc
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

import typer

_SUBCOMMANDS = ("diagnose", "dtypes", "enable", "rule", "server", "verify")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that the arguments name, and exit."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    with _crashes_reported():
        _dispatch(list(sys.argv[1:] if arguments is None else arguments))


@contextmanager
def _crashes_reported() -> Iterator[None]:
    """Python would exit with 1, which means "findings" here. So would Typer, for some errors."""
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        import traceback

        traceback.print_exc(limit=-20)
        print("error: precision-lint crashed; this is a bug, so please report it", file=sys.stderr)
        sys.exit(2)


def _dispatch(args: list[str]) -> None:
    """Import only the command that runs."""
    named = args[:1] if args and args[0] in _SUBCOMMANDS else []
    if named not in (["diagnose"], ["enable"], ["server"], ["verify"]):
        # The process ends with the run, so looking through its trees for garbage would be wasted.
        gc.disable()
        atexit.register(gc.freeze)
    name = named[0] if named else "check"
    module = import_module(f"precision_lint.cli.{name}")
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    register = app.command(
        epilog=vars(module).get("EPILOG"), context_settings={"help_option_names": ["-h", "--help"]}
    )
    register(_crashes_reported()(vars(module)[name]))
    app(args[len(named) :], prog_name=" ".join(["precision-lint", *named]))
