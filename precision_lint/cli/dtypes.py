"""`precision-lint dtypes FILE`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from precision_lint.cli import options, summary, terminal
from precision_lint.config import projects
from precision_lint.config.table import ConfigError, Flags
from precision_lint.engine.analysis import Analysis
from precision_lint.engine.inferred_dtypes import inspect
from precision_lint.engine.registry import CATALOGUE
from precision_lint.report import dtypes as report
from precision_lint.source.document import CONFIG_SUFFIXES, SourceError


def dtypes(
    file: Annotated[
        Path, Argument(metavar="FILE", readable=False, help="A Python file or a notebook.")
    ],
    target: options.Target = None,
    assume_policy: options.AssumePolicy = None,
    config: options.Config = None,
    output_format: Annotated[options.TextOrJson, Option(help="How to print them.")] = "text",
    no_cache: options.NoCache = False,
) -> None:
    """Print a file with each tensor's dtype and where it comes from, or why it is unknown."""
    flags = Flags(target, cache=not no_cache, excludes=False)
    flags = flags._replace(assume_policy=assume_policy, config=config and config.resolve())
    errors: list[str] = []
    try:
        if file.is_dir() or file.suffix.lower() in CONFIG_SUFFIXES:
            raise ConfigError(f"{file}: name one Python file or notebook")
        for project in projects.discover([file], flags, CATALOGUE, errors):
            found = inspect(Analysis(project.settings), project.files[0])
            terminal.emit(report.text(found) if output_format == "text" else report.data(found))
            errors += found.errors
            for line in report.summary(found):
                terminal.notice(line)
    except ConfigError as error:
        errors.append(str(error))
    except SourceError as error:
        errors.append(f"{file}:{error.location.row}: {error.message}")
    for message in errors:
        terminal.error(summary.shortened(message))
    sys.exit(2 if errors else 0)
