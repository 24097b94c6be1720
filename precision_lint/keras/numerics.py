"""Where constants and float32 tensors meet half-precision ones."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from precision_lint.analysis.facts import Facts, Operation
from precision_lint.analysis.modules import Site
from precision_lint.analysis.values import Condition, Value, const, possible
from precision_lint.keras import operations, vocabulary
from precision_lint.keras.objects import Float32, Policy, Tensor, Traits, traits_of
from precision_lint.keras.operands import extreme_of


class ConstantUse(NamedTuple):
    """A number that float16 cannot hold is converted to it."""

    site: Site
    number: float
    operation: Operation
    policy: Policy


class Clash(NamedTuple):
    """The `operand` is float32 whatever the policy, and the `other` is half precision."""

    operation: Operation
    operand: int
    other: int
    source: Float32
    traits: Traits
    policy: Policy


def shown(number: float) -> str:
    mantissa, _, exponent = f"{number:.4g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def _half(value: Value, operation: Operation, *dtypes: str) -> Iterator[tuple[Traits, Condition]]:
    for tensor, condition in value.cases(Tensor):
        traits = tensor.traits
        if traits.is_half and traits.dtype in dtypes and possible(operation.condition, condition):
            yield traits, condition


def half_operands(operation: Operation, *dtypes: str) -> Iterator[tuple[Traits, Condition]]:
    for _, value in operation.operands:
        yield from _half(value, operation, *dtypes)


def constants(facts: Facts) -> Iterator[ConstantUse]:
    for operation in facts.events(Operation):
        if operation.name in ("cast", "create"):
            halves = list(_half(operation.result, operation, "float16"))
        else:
            halves = list(half_operands(operation, "float16"))
        for site, number, condition in _extremes(operation) if halves else ():
            for traits, other in halves:
                together = possible(operation.condition, condition, other)
                if together and traits.policy and not _tests_for_float16(operation.site):
                    yield ConstantUse(site, number, operation, traits.policy)


def _extremes(operation: Operation) -> Iterator[tuple[Site, float, Condition]]:
    """The numbers beyond float16 that an operation converts to the dtype of its result."""
    operands = [] if operation.name in ("range", "pow") else list(operation.operands)
    if operation.name == "l2_normalize" and operation.args is not None:
        operands.append((None, operation.args.get(2, "epsilon") or const(operations.L2_EPSILON)))
    for node, value in operands:
        here = operation.site if node is None else operation.site.at(node)
        for item, condition in value:
            extreme = extreme_of(item, here)
            if extreme and operation.name == "cast":
                yield here, extreme[0], condition
            elif extreme and traits_of(item).dtype is None:  # float32 holds it until it is cast
                yield extreme[1], extreme[0], condition


def _tests_for_float16(site: Site) -> bool:
    """Whether this is the arm that the author meant for the other dtypes."""
    inner = site.node
    for node in site.ancestors():
        if isinstance(node, ast.If) and inner in node.orelse:
            test = site.module.source(node.test)
            if re.search(r"==\s*\S*\bfloat16", test):
                return True
        inner = node
    return False


def clashes(facts: Facts) -> Iterator[Clash]:
    for operation in facts.events(Operation):
        operands = [value for _, value in operation.operands]
        for index, other in permutations(range(len(operands)), 2):
            for half, when in _half(operands[other], operation, *vocabulary.HALF):
                # Two values that each may be either dtype are usually the same dtype.
                if any(t.traits.float32 for t in operands[other].of(Tensor)):
                    continue
                meeting = [
                    tensor.traits
                    for tensor, condition in operands[index].cases(Tensor)
                    if possible(operation.condition, condition, when)
                ]
                for traits in meeting if not any(t.is_half for t in meeting) else ():
                    source = traits.float32
                    if source and half.policy and _is_fault(operation, source, half):
                        yield Clash(operation, index, other, source, traits, half.policy)


def _is_fault(operation: Operation, source: Float32, half: Traits) -> bool:
    """Keras 3 promotes, which is a fault only if float32 was not asked for."""
    symbolic = half.symbolic and operation.site.module.target == "keras3"
    return not symbolic and not (operation.promotes and source.how in ("upcast", "argument"))
