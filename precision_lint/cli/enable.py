"""The command line of `precision-lint enable`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from precision_lint.cli import options, running, summary, terminal
from precision_lint.config.table import Flags
from precision_lint.report import diff
from precision_lint.report.base import Report
from precision_lint.runtime.results import VerifyError

EPILOG = (
    "The patch goes to standard output. Exit status: 0 if it ran and agreed with float32, "
    "1 if something is left to do, 2 if the original could not be run."
)


def enable(
    script: options.Script,
    args: options.ScriptArguments = None,
    policy: Annotated[
        Literal["mixed_float16", "mixed_bfloat16"], Option(help="The policy to set.")
    ] = "mixed_float16",
    python: options.Python = None,
    target: options.Target = None,
    backend: options.OwnBackend = "tensorflow",
    fix: Annotated[bool, Option("--fix", help="Write the patch, if it ran and agreed.")] = False,
    no_run: Annotated[
        bool, Option("--no-run", help="Print what the source alone shows to be needed.")
    ] = False,
    converge: Annotated[
        int | None,
        Option(
            min=8,
            metavar="STEPS",
            help="Also let both versions train for this many steps, and compare their losses.",
        ),
    ] = None,
    time: Annotated[
        bool | None,
        Option(
            "--time/--no-time",
            show_default=False,
            help="Time the steps of both versions. By default, only on an accelerator.",
        ),
    ] = None,
    config: options.Config = None,
    no_cache: options.NoCache = False,
    seed: options.Seed = 0,
    timeout: options.Timeout = 600,
    writable: options.Writable = None,
    unprotected: options.Unprotected = False,
    html: options.Html = None,
) -> None:
    """Take a float32 script to mixed precision, and compare how the two train."""
    with running.errors_reported():
        if fix and no_run:
            raise VerifyError("--fix writes only what a run has proved; drop --no-run")
        if no_run and (converge or time):
            raise VerifyError("--converge and --time run the script; drop --no-run")
        running.prepare("enable")
        from precision_lint.runtime import environments
        from precision_lint.runtime.enabling import request
        from precision_lint.runtime.enabling.summary import lines, page
        from precision_lint.runtime.runner import Options

        flags = Flags(target=target, config=config and config.resolve(), cache=not no_cache)
        interpreter = None if no_run else environments.checked(python or "python3", "--python")
        chosen = Options(3, seed, timeout, backend=backend, python=interpreter)
        chosen = chosen._replace(writable=tuple(writable or ()), unprotected=unprotected)
        wishes = request.Wishes(policy, converge or 0, time)
        done = request.carry_out(script, tuple(args or ()), flags, wishes, chosen, fix, html)
        colour = terminal.has_colour(sys.stdout)
        report = Report(done.left, done.documents, Path.cwd(), (), colour)
        for_person = colour or sys.stdout.isatty()
        terminal.emit((diff.render if for_person else diff.patch)(report, done.changes))
        for line in lines(done, report):
            terminal.notice(summary.shortened(line))
        if html:
            html.write_text(page(str(script), done, report), encoding="utf-8", errors="replace")
    sys.exit(1 if done.obstacles() else 0)
