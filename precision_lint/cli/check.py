"""`precision-lint [PATHS]`: finds the projects, runs them and prints the result."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from precision_lint import __version__
from precision_lint.cli import options, summary, terminal
from precision_lint.cli.session import Session
from precision_lint.config import projects
from precision_lint.config.table import ConfigError, Flags
from precision_lint.config.table import version as version_of
from precision_lint.engine.registry import CATALOGUE
from precision_lint.report.base import Report
from precision_lint.source import patterns

EPILOG = """Other commands: `precision-lint dtypes FILE` shows what is known of each tensor,
`precision-lint rule [CODE]` explains the rules,
`precision-lint enable SCRIPT` takes a float32 script to mixed precision,
`precision-lint server` is a language server for editors,
`precision-lint diagnose SCRIPT` runs a few steps to find why a loss is NaN, and
`precision-lint verify` compares how a program trains before and after migration.

Exit status: 0 if no finding remains, 1 if any does, 2 if the job could not be done."""


def check(
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[PATHS]...", help="Files and folders, or - for standard input."),
    ] = None,
    fix: Annotated[bool, Option("--fix", help="Apply safe fixes.")] = False,
    unsafe_fixes: Annotated[
        bool | None, Option(help="Let --fix and --diff include unsafe fixes.", show_default=False)
    ] = None,
    diff: Annotated[bool, Option("--diff", help="Show the fixes and write nothing.")] = False,
    add_noqa: Annotated[
        bool, Option("--add-noqa", help="Suppress each finding with a comment.")
    ] = False,
    target: options.Target = None,
    torch_version: Annotated[
        str | None, Option(metavar="X.Y", help="The lowest PyTorch that the code must run on.")
    ] = None,
    select: options.Select = None,
    extend_select: Annotated[
        list[str] | None, Option(metavar="RULES", help="Run these rules as well.")
    ] = None,
    ignore: options.Ignore = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Neither report nor fix these files.")
    ] = None,
    assume_policy: options.AssumePolicy = None,
    config: options.Config = None,
    output_format: options.OutputFormat = "text",
    statistics: Annotated[
        bool, Option("--statistics", help="Print a count for each rule instead.")
    ] = False,
    baseline: Annotated[
        str | None, Option(metavar="FILE", help="Hide the findings that this file records.")
    ] = None,
    write_baseline: Annotated[
        bool, Option("--write-baseline", help="Record the findings in the baseline.")
    ] = False,
    stdin_filename: Annotated[
        str | None, Option(metavar="FILE", help="The file that standard input stands for.")
    ] = None,
    exit_zero: options.ExitZero = False,
    jobs: Annotated[
        int | None, Option("--jobs", "-j", min=1, metavar="N", help="Use at most N processes.")
    ] = None,
    no_cache: options.NoCache = False,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Find and fix faults in mixed-precision Keras, TensorFlow and PyTorch code."""
    if version:
        terminal.emit(f"precision-lint {__version__}\n")
        return
    session = Session(
        "diff" if diff else "fix" if fix or add_noqa else "check", write_baseline, add_noqa
    )
    try:
        if add_noqa and (fix or write_baseline):
            raise ConfigError("--add-noqa cannot go with --fix or --write-baseline")
        _refuse_conflicts(session, output_format, statistics)
        flags = Flags(
            target=target,
            select=options.rules(select, "--select") if select else None,
            extend_select=options.rules(extend_select, "--extend-select"),
            ignore=options.rules(ignore, "--ignore"),
            unsafe_fixes=unsafe_fixes,
            baseline=Path(baseline) if baseline else None,
            cache=not no_cache,
            jobs=jobs,
            exclude=tuple(patterns.anchored(pattern, Path.cwd()) for pattern in exclude or ()),
            assume_policy=assume_policy,
            torch_version=torch_version and version_of(torch_version, "--torch-version"),
            config=config and config.resolve(),
        )
        session.run(_projects(paths or [], stdin_filename, flags, session))
    except ConfigError as error:
        terminal.error(summary.shortened(str(error)))
        sys.exit(2)
    _print(session, output_format, statistics)
    failed = session.diagnostics or (diff and session.changes)
    sys.exit(2 if session.errors else 1 if failed and not exit_zero else 0)


def _refuse_conflicts(session: Session, output_format: str, statistics: bool) -> None:
    for_machines = output_format not in ("text", "concise")
    if session.mode == "diff" and (statistics or session.write_baseline or for_machines):
        raise ConfigError(
            "--diff prints a patch, so it cannot go with --statistics, --write-baseline or "
            "another --output-format"
        )
    if statistics and output_format in ("sarif", "github", "gitlab"):
        raise ConfigError(f"--statistics has no {output_format} format")


def _projects(
    paths: list[str], stdin_filename: str | None, flags: Flags, session: Session
) -> list[projects.Project]:
    if stdin_filename is None and "-" not in paths:
        return projects.discover([*map(Path, paths or ["."])], flags, CATALOGUE, session.errors)
    if paths not in ([], ["-"]):
        raise ConfigError("standard input cannot be linted together with other paths")
    file = Path(stdin_filename or "<stdin>.py").resolve()
    session.stdin = {file: sys.stdin.buffer.read()}
    return projects.grouped([file], [file], flags, CATALOGUE, session.errors)


def _print(session: Session, output_format: str, statistics: bool) -> None:
    filtering = session.mode == "fix" and bool(session.stdin)
    colour = terminal.has_colour(sys.stderr if filtering else sys.stdout)
    report = Report(session.diagnostics, session.documents, Path.cwd(), session.errors, colour)
    output: str | bytes
    if session.mode == "diff":
        from precision_lint.report import diff

        for_person = colour or sys.stdout.isatty()
        output = (diff.render if for_person else diff.patch)(report, session.changes)
    elif statistics:
        from precision_lint.report.statistics import render

        output = render(report, as_json=output_format == "json")
    else:
        output = import_module(f"precision_lint.report.{output_format}").render(report)

    if filtering:  # Standard output carries the fixed source, so the findings go beside it.
        print(output, end="", file=sys.stderr)
        output = (
            session.changes[0].after.data if session.changes else b"".join(session.stdin.values())
        )
    terminal.emit(output)
    for message in dict.fromkeys(session.errors):
        terminal.error(summary.shortened(message))
    for line in summary.lines(session):
        terminal.notice(line)
