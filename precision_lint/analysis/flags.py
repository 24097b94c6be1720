"""Command-line options, from argparse and absl."""

from __future__ import annotations

from typing import TYPE_CHECKING

from precision_lint.analysis import containers
from precision_lint.analysis.objects import (
    Args,
    Instance,
    Options,
    sequence,
)
from precision_lint.analysis.values import (
    NONE,
    Value,
    const,
    either,
    one,
    unknown,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


def define(run: Run, function: str, args: Args) -> Value:
    """One of absl's `DEFINE_` functions."""
    choices = args.get(2, "enum_values") if function.endswith("_enum") else None
    return _define(run, run.flags, args.first("name").literal(), choices)


def parser_method(run: Run, receiver: Options, name: str, args: Args) -> Value:
    if name == "add_argument":
        spellings = [flag for value in args.positional if isinstance(flag := value.literal(), str)]
        spellings.sort(key=lambda flag: not flag.startswith("--"))
        dest = args.get(None, "dest") or const("".join(spellings[:1]).lstrip("-").replace("-", "_"))
        choices = None if "nargs" in args.keywords else args.get(None, "choices")
        return _define(run, receiver, dest.literal(), choices, args.get(None, "default") or NONE)
    if name == "parse_known_args":
        return sequence(run, [one(receiver), unknown()], tuple)
    return one(receiver)


def _define(
    run: Run, owner: Instance, name: object, choices: Value | None, default: Value | None = None
) -> Value:
    """A command-line option is one of its choices, or else unknown."""
    holder = Instance(run.state.cells())
    if isinstance(name, str):
        values = list(containers.exact_elements(run, choices) or ()) if choices else []
        if values and default and default.literal() not in [value.literal() for value in values]:
            values.append(default)
        owner.cells[name] = either(values) if values else one(owner.derive(name))
        holder.cells["value"] = owner.cells[name]
    return one(holder)
