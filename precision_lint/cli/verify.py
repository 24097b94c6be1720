"""The command line of `precision-lint verify`."""

import sys
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, get_args

from typer import Option

from precision_lint.cli import options, running
from precision_lint.cli.terminal import emit
from precision_lint.config.settings import Target
from precision_lint.runtime.results import exit_status

EPILOG = "Exit status: 0 if both train the same, 1 if they differ, 2 if it could not tell."


class Keras(str, Enum):
    """Typer takes a `Literal` for one choice, but not for a list of them."""

    KERAS2 = "keras2"
    KERAS3 = "keras3"


def verify(
    script: options.Script,
    args: options.ScriptArguments = None,
    before: Annotated[
        str | None,
        Option(
            metavar="PATH_OR_GIT_REV",
            help="The original of an already migrated SCRIPT. Without it, a copy is migrated.",
        ),
    ] = None,
    target: Annotated[
        list[Keras] | None, Option(help="The Keras to run on. Give it twice for both.")
    ] = None,
    unsafe_fixes: Annotated[
        bool, Option("--unsafe-fixes", help="Migrate with the unsafe fixes too.")
    ] = False,
    select: Annotated[
        str | None, Option(metavar="CODES", help="Migrate with these rules only.")
    ] = None,
    legacy_python: Annotated[
        list[str] | None,
        Option(metavar="PYTHON", help="Runs the original. Several are tried in order."),
    ] = None,
    python: Annotated[
        str | None, Option("--python", metavar="PYTHON", help="Runs the migrated code.")
    ] = None,
    packages: Annotated[
        list[str] | None,
        Option("--with", metavar="PACKAGE", help="Add this to the built environments."),
    ] = None,
    device: Annotated[
        Literal["cpu", "gpu", "tpu"] | None,
        Option(help="Where the migrated code runs. Default: cpu, or for PyTorch any GPU."),
    ] = None,
    tpu: Annotated[
        str | None, Option(metavar="NAME", help="The TPU for TPUStrategy, or `local`.")
    ] = None,
    backend: Annotated[
        options.Backend, Option(help="Keras 3's back end for the migrated code.")
    ] = "tensorflow",
    steps: Annotated[
        int, Option(min=1, metavar="N", help="Steps to compare for each optimizer.")
    ] = 5,
    seed: options.Seed = 0,
    timeout: options.Timeout = 600,
    writable: options.Writable = None,
    unprotected: options.Unprotected = False,
    record: Annotated[
        Path | None,
        Option(metavar="TRACE", readable=False, help="Only run the original, and save that."),
    ] = None,
    against: Annotated[
        Path | None,
        Option(metavar="TRACE", readable=False, help="Take the original's run from this trace."),
    ] = None,
    output_format: Annotated[options.TextOrJson, Option(help="The report's format.")] = "text",
    html: options.Html = None,
) -> None:
    """Run a script before and after its migration, and compare how it trains.

    SCRIPT may also be a folder of cases.
    """
    with running.errors_reported():
        running.prepare("verify")
        from precision_lint.runtime import environments, request
        from precision_lint.runtime.report import data, page, text
        from precision_lint.runtime.runner import Options

        chosen = Options(
            steps=steps,
            seed=seed,
            timeout=timeout,
            device=device or "any",
            tpu=tpu,
            backend=backend,
            python=environments.checked(python, "--python") if python else None,
            legacy_pythons=tuple(
                environments.checked(name, "--legacy-python") for name in legacy_python or ()
            ),
            packages=tuple(packages or ()),
            writable=tuple(writable or ()),
            unprotected=unprotected,
            fix_flags=("--unsafe-fixes",) * unsafe_fixes + (("--select", select) if select else ()),
            list_findings=True,
        )
        targets = tuple(name for name in get_args(Target) if name in (target or ()))
        asked = request.Request(script, tuple(args or ()), before, targets, record, against, html)
        results = request.carry_out(asked, chosen)
        if results:
            if output_format == "json":
                emit(data.render(results) + "\n")
            elif script.is_dir():
                emit(text.table(results) + "\n")
            else:
                emit("\n\n\n".join(map(text.single, results)) + "\n")
            if html:
                html.write_text(page.render(results), encoding="utf-8", errors="replace")
    sys.exit(exit_status(results))
