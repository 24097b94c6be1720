"""Command-line options, from argparse and absl."""

from precision_lint.interpreter import containers
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Args,
    Instance,
    Options,
)
from precision_lint.interpreter.values import (
    NONE,
    Value,
    const,
    either,
    one,
    unknown,
)


def define(vm: Machine, function: str, args: Args) -> Value:
    """One of absl's `DEFINE_` functions."""
    choices = args.get(2, "enum_values") if function.endswith("_enum") else None
    name = args.first("name").literal()
    holder = Instance(vm.state.cells())
    holder.cells["value"] = _define(vm, vm.flags, name, choices)
    return one(holder)


def parser_method(vm: Machine, receiver: Options, name: str, args: Args) -> Value:
    if name == "add_argument":
        spellings = [flag for value in args.positional if isinstance(flag := value.literal(), str)]
        spellings.sort(key=lambda flag: not flag.startswith("--"))
        dest = args.get(None, "dest") or const("".join(spellings[:1]).lstrip("-").replace("-", "_"))
        choices = None if "nargs" in args.keywords else args.get(None, "choices")
        _define(vm, receiver, dest.literal(), choices, args.get(None, "default") or NONE)
        return unknown()
    if name == "parse_known_args":
        return vm.sequence([one(receiver), unknown()], tuple)
    return one(receiver)


def _define(
    vm: Machine, owner: Instance, name: object, choices: Value | None, default: Value | None = None
) -> Value:
    """A command-line option is one of its choices, or else unknown."""
    values = list(containers.exact_elements(vm, choices) or ()) if choices else []
    if not values or not isinstance(name, str):
        return one(owner.derive(name))
    if default and default.literal() not in [value.literal() for value in values]:
        values.append(default)
    vm.state.write(owner.cells, name, either(values))
    return owner.cells[name]
