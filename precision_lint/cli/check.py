"""`precision-lint [PATHS]`: finds the projects, runs them and prints the result."""

from __future__ import annotations

import sys
from importlib import import_module
from pathlib import Path

from precision_lint import config, projects
from precision_lint.cli import summary, terminal
from precision_lint.cli.options import Options
from precision_lint.cli.session import Mode, Session
from precision_lint.report.base import Report


def run(options: Options) -> int:
    """Do what the options ask, and return the exit status."""
    mode: Mode = "diff" if options.diff else "fix" if options.fix else "check"
    session = Session(mode, options.write_baseline)
    try:
        _refuse_conflicts(options)
        session.run(_projects(options, session))
    except config.ConfigError as error:
        terminal.error(summary.shortened(str(error)))
        return 2
    _print(session, options.output_format, options.statistics)
    if session.errors:
        return 2
    failed = session.diagnostics or (options.diff and session.changes)
    return 1 if failed and not options.exit_zero else 0


def _refuse_conflicts(options: Options) -> None:
    if options.reads_stdin and options.paths not in ((), ("-",)):
        raise config.ConfigError("standard input cannot be linted together with other paths")
    for_machines = options.output_format not in ("text", "concise")
    if options.diff and (options.statistics or options.write_baseline or for_machines):
        raise config.ConfigError(
            "--diff prints a patch, so it cannot go with --statistics, --write-baseline or "
            "another --output-format"
        )
    if options.statistics and options.output_format in ("sarif", "github"):
        raise config.ConfigError(f"--statistics has no {options.output_format} format")


def _projects(options: Options, session: Session) -> list[projects.Project]:
    flags = config.Flags(
        target=options.target,
        select=_rules(options.select, "--select") if options.select else None,
        extend_select=_rules(options.extend_select, "--extend-select"),
        ignore=_rules(options.ignore, "--ignore"),
        unsafe_fixes=options.unsafe_fixes,
        baseline=Path(options.baseline) if options.baseline else None,
        cache=not options.no_cache,
        jobs=options.jobs,
    )
    if not options.reads_stdin:
        return projects.discover([*map(Path, options.paths or ["."])], flags, session.errors)
    file = Path(options.stdin_filename or "<stdin>.py").resolve()
    session.stdin = {file: sys.stdin.buffer.read()}
    return projects.grouped([file], [file], flags, session.errors)


def _rules(values: tuple[str, ...], flag: str) -> tuple[str, ...]:
    return config.selectors(",".join(values).replace(",", " ").split(), flag)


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
