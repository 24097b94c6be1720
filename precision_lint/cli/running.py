"""What the commands that run a script in its own environment share."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

import typer

from precision_lint.cli import summary, terminal
from precision_lint.config.table import ConfigError
from precision_lint.runtime.results import VerifyError
from precision_lint.source.writing import WriteError


def interpreter(python: str, command: str) -> Path:
    if os.name != "posix":
        raise VerifyError(f"{command} needs Linux or macOS; on Windows, use WSL")
    from precision_lint.runtime import environments

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    return environments.checked(python, "--python")


@contextlib.contextmanager
def errors_reported() -> Iterator[None]:
    try:
        yield
    except (VerifyError, ConfigError, WriteError) as error:
        first, *more = summary.shortened(str(error)).split("\n")
        terminal.error(first)
        for line in more:
            terminal.notice(line)
        raise typer.Exit(2) from None
    except OSError as error:
        terminal.error(f"{error.filename}: {error.strerror}")
        raise typer.Exit(2) from None
