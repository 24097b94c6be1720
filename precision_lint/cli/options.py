"""The options of `precision-lint [PATHS]`, and a quick way to read well-formed ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

from precision_lint.settings import Target

_SWITCHES = ("--fix", "--unsafe-fixes", "--diff", "--statistics", "--exit-zero", "--no-cache")
_LISTS = ("--select", "--extend-select", "--ignore")
_FILES = ("--baseline", "--stdin-filename")
_CHOICES = {
    "--target": get_args(Target),
    "--output-format": ("text", "concise", "json", "sarif", "github"),
}


class Options(NamedTuple):
    """What the user typed. `command.py` describes each field."""

    paths: tuple[str, ...] = ()
    fix: bool = False
    unsafe_fixes: bool | None = None
    diff: bool = False
    target: Target | None = None
    select: tuple[str, ...] = ()
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    output_format: str = "text"
    statistics: bool = False
    baseline: str | None = None
    write_baseline: bool = False
    stdin_filename: str | None = None
    exit_zero: bool = False
    jobs: int | None = None
    no_cache: bool = False

    @property
    def reads_stdin(self) -> bool:
        """Whether the one file to lint comes from standard input."""
        return self.stdin_filename is not None or "-" in self.paths


def everyday(arguments: Sequence[str]) -> Options | None:
    """Read what hooks and editors pass. Anything else, right or wrong, is left to Typer.

    Building a Typer command imports Pydantic, which takes longer than linting a small commit.
    """
    values: dict[str, Any] = {}
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        field = flag.removeprefix("--").replace("-", "_")
        if argument == "-" or not argument.startswith("-"):
            values["paths"] = (*values.get("paths", ()), argument)
        elif argument in _SWITCHES:
            values[field] = True
        elif not (value := value if equals else next(remaining, "")):
            return None
        elif flag in _LISTS:
            values[field] = (*values.get(field, ()), value)
        elif flag in _FILES or value in _CHOICES.get(flag, ()):
            values[field] = value
        else:
            return None
    return Options(**values)
