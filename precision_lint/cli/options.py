"""The options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from precision_lint.config import settings
from precision_lint.config.table import Policy, selectors
from precision_lint.engine.registry import CATALOGUE

Backend = Literal["tensorflow", "jax", "torch"]
TextOrJson = Literal["text", "json"]

Target = Annotated[settings.Target | None, Option(help="The Keras that the code is meant for.")]
AssumePolicy = Annotated[
    Policy | None, Option(metavar="POLICY", help="Check code that sets no policy under this.")
]
Config = Annotated[
    Path | None,
    Option(metavar="FILE", readable=False, help="Take the settings from this TOML file."),
]
Select = Annotated[
    list[str] | None,
    Option(metavar="RULES", help="Run only these: codes, prefixes or names, with commas."),
]
Ignore = Annotated[list[str] | None, Option(metavar="RULES", help="Skip these rules.")]
OutputFormat = Annotated[
    Literal["text", "concise", "json", "sarif", "github", "gitlab"],
    Option(help="How to print findings."),
]
ExitZero = Annotated[bool, Option("--exit-zero", help="Exit with 0 even if findings remain.")]
NoCache = Annotated[bool, Option("--no-cache", help="Do not use the cache.")]

Script = Annotated[Path, Argument(metavar="SCRIPT", readable=False, help="The script to run.")]
ScriptArguments = Annotated[
    list[str] | None, Argument(metavar="[-- ARGS]", help="The script's own arguments.")
]
Python = Annotated[
    str | None,
    Option(
        "--python", metavar="PYTHON", help="The interpreter or venv that runs it. Default: python3."
    ),
]
OwnBackend = Annotated[Backend, Option(envvar="KERAS_BACKEND", help="Keras 3's back end.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, metavar="N", help="Seeds the run.")]
Timeout = Annotated[float, Option(min=1, metavar="SECONDS", help="The time limit of each run.")]
Html = Annotated[
    Path | None, Option(metavar="FILE", readable=False, help="Also write the report as a page.")
]
Writable = Annotated[
    list[Path] | None,
    Option(
        metavar="PATH",
        exists=True,
        resolve_path=True,
        help="Let the script really write here, as to a download cache.",
    ),
]
Unprotected = Annotated[
    bool,
    Option("--unprotected", help="Run the script without the kernel's protection of your files."),
]


def rules(values: list[str] | None, flag: str) -> tuple[str, ...]:
    return selectors(",".join(values or ()).replace(",", " ").split(), flag, CATALOGUE)
