"""A crash costs one file, not the run."""

import sys
import traceback
from pathlib import Path


def described(what: str, path: Path) -> str:
    """The error for the exception that is being handled."""
    _, error, trace = sys.exc_info()
    if isinstance(error, RecursionError):
        return f"{path}: it is nested too deeply to analyse; simplify it or exclude it"
    last = traceback.extract_tb(trace)[-1]
    cause = f"{type(error).__name__}: {error} at {Path(last.filename).name}:{last.lineno}"
    return f"{path}: {what} crashed ({cause}); the file is left as it was. Please report this"
