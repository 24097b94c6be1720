"""The command line of `precision-lint diagnose`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Option

from precision_lint.cli import options, running, summary, terminal
from precision_lint.config.table import Flags
from precision_lint.report.base import Report

EPILOG = "Exit status: 0 if no finding remains, 1 if any does, 2 if the script could not be judged."


def diagnose(
    script: options.Script,
    args: options.ScriptArguments = None,
    python: options.Python = None,
    target: options.Target = None,
    backend: options.OwnBackend = "tensorflow",
    fix: Annotated[
        bool, Option("--fix", help="Apply the repairs that a second run confirms.")
    ] = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    config: options.Config = None,
    steps: Annotated[int, Option(min=1, metavar="N", help="Training steps to watch.")] = 3,
    seed: options.Seed = 0,
    timeout: options.Timeout = 600,
    writable: options.Writable = None,
    unprotected: options.Unprotected = False,
    output_format: options.OutputFormat = "text",
    html: options.Html = None,
    exit_zero: options.ExitZero = False,
) -> None:
    """Run a few steps of a script, and say where its dtypes or numbers go wrong."""
    with running.errors_reported():
        running.prepare("diagnose")
        from precision_lint.runtime import environments
        from precision_lint.runtime.diagnosis import conclusion, request
        from precision_lint.runtime.report import ranges
        from precision_lint.runtime.runner import Options

        flags = Flags(
            target=target,
            select=options.rules(select, "--select") if select else None,
            ignore=options.rules(ignore, "--ignore"),
            config=config and config.resolve(),
        )
        interpreter = environments.checked(python, "--python") if python else None
        chosen = Options(steps, seed, timeout, backend=backend, python=interpreter)
        chosen = chosen._replace(writable=tuple(writable or ()), unprotected=unprotected)
        done = request.carry_out(script, tuple(args or ()), flags, chosen, fix, html)
        seen = done.examination
        problem = seen.error or ("" if done.diagnostics else conclusion.unjudged(seen.trace))
        errors = [f"{script}: {problem}"] if problem else []
        colour = terminal.has_colour(sys.stdout)
        report = Report(done.diagnostics, seen.sources.documents, Path.cwd(), errors, colour)
        terminal.emit(import_module(f"precision_lint.report.{output_format}").render(report))
        if html:
            page = ranges.render(
                str(script), report, seen.notes, seen.probe, seen.shadow, done.blamed
            )
            html.write_text(page, encoding="utf-8", errors="replace")

    for line in seen.log.splitlines() if seen.error else ():
        terminal.notice(f"  {line}")
    for message in errors:
        terminal.error(message)
    for line in conclusion.lines(done, fix, failed=bool(errors)):
        terminal.notice(summary.shortened(line))
    sys.exit(2 if errors else 1 if done.diagnostics and not exit_zero else 0)
