"""What the commands that run a script share."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

from precision_lint.cli import summary, terminal
from precision_lint.config.table import ConfigError
from precision_lint.runtime.results import VerifyError
from precision_lint.source.writing import WriteError


def prepare(command: str) -> None:
    """It comes before the runner is imported, which works only on POSIX."""
    if os.name != "posix":
        raise VerifyError(f"{command} needs Linux or macOS; on Windows, use WSL")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as it is under `nohup`
            signal.signal(number, signal.default_int_handler)  # clean up as after Ctrl-C


@contextlib.contextmanager
def errors_reported() -> Iterator[None]:
    try:
        yield
    except (VerifyError, ConfigError, WriteError) as error:
        first, *more = summary.shortened(str(error)).split("\n")
        terminal.error(first)
        for line in more:
            terminal.notice(line)
        sys.exit(2)
    except OSError as error:
        terminal.error(f"{error.filename}: {error.strerror}")
        sys.exit(2)
