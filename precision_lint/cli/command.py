"""`precision-lint [PATHS]`: its options, their help, and the errors for misuse."""

from enum import Enum
from typing import Annotated

import typer
from typer import Option

from precision_lint import __version__
from precision_lint.cli import terminal
from precision_lint.cli.check import run
from precision_lint.cli.options import Options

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
    options = Options(
        paths=tuple(paths or ()),
        fix=fix,
        unsafe_fixes=unsafe_fixes,
        diff=diff,
        target=target.value if target else None,
        select=tuple(select or ()),
        extend_select=tuple(extend_select or ()),
        ignore=tuple(ignore or ()),
        output_format=output_format.value,
        statistics=statistics,
        baseline=baseline,
        write_baseline=write_baseline,
        stdin_filename=stdin_filename,
        exit_zero=exit_zero,
        jobs=jobs,
        no_cache=no_cache,
    )
    raise typer.Exit(run(options))
