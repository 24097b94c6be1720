"""`precision-lint [PATHS]`: its options, and the order in which things are done."""

import sys
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from precision_lint import __version__, config, projects
from precision_lint.cli import summary, terminal
from precision_lint.cli.session import Mode, Session
from precision_lint.report.base import Report

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_EPILOG = """Other commands: `precision-lint rule [CODE]` explains the rules, and
`precision-lint verify` compares how a program trains before and after migration.

Exit status: 0 if no finding remains, 1 if any does, 2 if the job could not be done."""


class _Target(str, Enum):
    KERAS2 = "keras2"
    KERAS3 = "keras3"


class _Format(str, Enum):
    TEXT = "text"
    CONCISE = "concise"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


@app.command(epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"]})
def check(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATHS]...", help="Files and folders, or - for standard input."),
    ] = None,
    fix: Annotated[bool, Option("--fix", help="Apply safe fixes.")] = False,
    unsafe_fixes: Annotated[
        bool | None, Option(help="Let --fix and --diff include unsafe fixes.", show_default=False)
    ] = None,
    diff: Annotated[bool, Option("--diff", help="Show the fixes and write nothing.")] = False,
    target: Annotated[_Target | None, Option(help="The Keras to migrate to.")] = None,
    select: Annotated[
        list[str] | None,
        Option(metavar="RULES", help="Run only these: codes, prefixes or names, with commas."),
    ] = None,
    extend_select: Annotated[
        list[str] | None, Option(metavar="RULES", help="Run these rules as well.")
    ] = None,
    ignore: Annotated[list[str] | None, Option(metavar="RULES", help="Skip these rules.")] = None,
    output_format: Annotated[_Format, Option(help="How to print findings.")] = _Format.TEXT,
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
    exit_zero: Annotated[
        bool, Option("--exit-zero", help="Exit with 0 even if findings remain.")
    ] = False,
    jobs: Annotated[
        int | None, Option("--jobs", "-j", min=1, metavar="N", help="Use at most N processes.")
    ] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Do not use the cache.")] = False,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Find and fix faults in mixed-precision TensorFlow and Keras code."""
    if version:
        terminal.emit(f"precision-lint {__version__}\n")
        return
    from_stdin = stdin_filename is not None or "-" in (paths or ())
    try:
        if from_stdin and paths not in (None, [], ["-"]):
            raise config.ConfigError("standard input cannot be linted together with other paths")
        if diff and (
            statistics or write_baseline or output_format.value not in ("text", "concise")
        ):
            raise config.ConfigError(
                "--diff prints a patch, so it cannot go with --statistics, --write-baseline or "
                "another --output-format"
            )
        if statistics and output_format in (_Format.SARIF, _Format.GITHUB):
            raise config.ConfigError(f"--statistics has no {output_format.value} format")
        flags = config.Flags(
            target=target.value if target else None,
            select=None if select is None else _rules(select, "--select"),
            extend_select=_rules(extend_select, "--extend-select"),
            ignore=_rules(ignore, "--ignore"),
            unsafe_fixes=unsafe_fixes,
            baseline=Path(baseline) if baseline else None,
            cache=not no_cache,
            jobs=jobs,
        )
        mode: Mode = "diff" if diff else "fix" if fix else "check"
        session = Session(mode, write_baseline)
        if from_stdin:
            file = Path(stdin_filename or "<stdin>.py").resolve()
            session.stdin = {file: sys.stdin.buffer.read()}
            found = projects.grouped([file], [file], flags, session.errors)
        else:
            found = projects.discover([Path(p) for p in paths or ["."]], flags, session.errors)
        session.run(found)
    except config.ConfigError as error:
        terminal.error(str(error))
        raise typer.Exit(2) from None

    _print(session, output_format, statistics)
    if session.errors:
        raise typer.Exit(2)
    if not exit_zero and (session.diagnostics or (diff and session.changes)):
        raise typer.Exit(1)


def _rules(values: list[str] | None, flag: str) -> tuple[str, ...]:
    return config.selectors(",".join(values or ()).replace(",", " ").split(), flag)


def _print(session: Session, output_format: _Format, statistics: bool) -> None:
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

        output = render(report, as_json=output_format is _Format.JSON)
    else:
        output = import_module(f"precision_lint.report.{output_format.value}").render(report)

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
