"""Computes with literals, using Python's own side-effect-free operations."""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any

from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Seq
from precision_lint.interpreter.values import (
    ALWAYS,
    MAX_POSSIBILITIES,
    Const,
    Overflow,
    Value,
    compatible,
    const,
    join,
    one,
    unknown,
)

MAX_LENGTH = 1000


def as_constant(item: object, depth: int = 2) -> Const | None:
    """A literal, or a sequence of literals as one."""
    if isinstance(item, Const):
        return item
    if not isinstance(item, Seq) or not depth or (elements := item.exactly()) is None:
        return None
    parts = []
    for element in elements:
        part = as_constant(element.options[0][0], depth - 1) if len(element.options) == 1 else None
        if part is None:
            return None
        parts.append(part)
    try:
        return Const(item.kind(part.value for part in parts), any(p.versioned for p in parts))
    except TypeError:
        return None


def from_python(vm: Machine, result: object, versioned: bool) -> Value:
    if isinstance(result, (str, bytes, list, tuple)) and len(result) > MAX_LENGTH:
        return unknown()
    if isinstance(result, int) and result.bit_length() > MAX_LENGTH:
        return unknown()
    if isinstance(result, list | tuple):
        return vm.sequence([from_python(vm, part, versioned) for part in result], type(result))
    return const(result, versioned)


def combine(operands: Sequence[Value], function: Callable[..., Value]) -> Value:
    """Apply a function to each combination of possibilities that can hold together."""
    plain = []
    for operand in operands:
        if len(operand.options) != 1 or operand.options[0][1]:
            break
        plain.append(operand.options[0][0])
    else:
        only = function(*plain)
        return only if only.options else unknown()
    choices = [operand.options for operand in operands]
    if prod(map(len, choices)) > 8 * MAX_POSSIBILITIES:
        return one(Overflow())
    results = []
    for combination in product(*choices):
        condition, items = ALWAYS, []
        for item, part in combination:
            if part and part is not condition:
                if condition and not compatible(condition, part):
                    break
                condition = condition | part if condition else part
            items.append(item)
        else:
            result = function(*items)
            results.append(result.when(condition) if condition else result)
    joined = join(results)
    return joined if joined.options else unknown()


def compute(vm: Machine, function: Callable[..., Any], items: Sequence[object]) -> Value | None:
    """The function's result, if all the items are literals and it accepts them."""
    literals, versioned = [], False
    for item in items:
        part = as_constant(item)
        if part is None:
            return None
        literals.append(part.value)
        versioned |= part.versioned
    try:
        result = function(*literals)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None
    return from_python(vm, result, versioned)


def fold(vm: Machine, function: Callable[..., Any], operands: Sequence[Value]) -> Value:
    return combine(operands, lambda *items: compute(vm, function, items) or unknown())
