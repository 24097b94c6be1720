"""The arguments of an operation on tensors: their nodes, dtypes and constants."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING

from precision_lint.analysis.facts import Operation
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Args
from precision_lint.analysis.values import Const, Value
from precision_lint.keras import operations, vocabulary
from precision_lint.keras.objects import DType, traits_of

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


Operands = Sequence[tuple["ast.expr | None", Value]]


def dtype_name(item: object) -> str | None:
    name = None
    if isinstance(item, DType):
        name = item.name
    elif isinstance(item, Const) and isinstance(item.value, str):
        name = item.value
    elif isinstance(item, Api) and item.name.startswith(("tf.", "numpy.")):
        name = item.name.rpartition(".")[2]
    name = vocabulary.DTYPE_ALIASES.get(name or "", name)
    return name if name in vocabulary.FLOATS or name in vocabulary.INTEGERS else None


def argument_node(site: Site, position: int, *names: str) -> ast.expr | None:
    call = site.node
    if not isinstance(call, ast.Call):
        return None
    if position < len(call.args):
        plain = not any(isinstance(arg, ast.Starred) for arg in call.args[: position + 1])
        return call.args[position] if plain else None
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def operands_of(args: Args, site: Site, wanted: Sequence[operations.Parameter]) -> Operands:
    given = [(argument_node(site, at, *names), args.get(at, *names)) for at, names in wanted]
    return [(node, value) for node, value in given if value is not None]


def record(run: Run, name: str, operands: Operands, site: Site, args: Args | None) -> Operation:
    run.keras.note_half_work()
    made = Operation(name, operands, args)
    made.in_layer = bool(run.keras.calling)
    return run.record(made, site)


def extreme_of(item: object, site: Site) -> tuple[float, Site] | None:
    if isinstance(item, Const) and isinstance(item.value, int | float):
        return (item.value, site) if vocabulary.is_extreme(item.value) else None
    return traits_of(item).extreme


def has_half(operands: Operands) -> bool:
    return any(traits_of(item).is_half for _, value in operands for item, _ in value.options)
