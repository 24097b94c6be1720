"""Where constants and float32 tensors meet half-precision ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from precision_lint.analysis.facts import Facts, Operation
from precision_lint.analysis.modules import Site
from precision_lint.analysis.values import Condition, Const, Value, const, possible
from precision_lint.keras import operations, vocabulary
from precision_lint.keras.objects import Float32, Policy, Tensor, Traits
from precision_lint.keras.tensors import extreme_of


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
        operands = list(operation.operands)
        if operation.name in ("cast", "create"):
            halves = list(_half(operation.result, operation, "float16"))
        else:
            halves = list(half_operands(operation, "float16"))
        if operation.name == "l2_normalize" and operation.args is not None:
            operands.append(
                (None, operation.args.get(2, "epsilon") or const(operations.L2_EPSILON))
            )
        for node, value in operands if operation.name not in ("range", "pow") else ():
            for item, condition in value:
                here = operation.site if node is None else operation.site.at(node)
                extreme = extreme_of(item, here)
                # A float32 tensor keeps its value until it is cast.
                converted = isinstance(item, Const) or operation.name == "cast"
                if extreme and (converted or (isinstance(item, Tensor) and not item.traits.dtype)):
                    for traits, other in halves:
                        if traits.policy and possible(operation.condition, condition, other):
                            site = here if operation.name == "cast" else extreme[1]
                            yield ConstantUse(site, extreme[0], operation, traits.policy)


def clashes(facts: Facts) -> Iterator[Clash]:
    for operation in facts.events(Operation):
        operands = [value for _, value in operation.operands]
        for index, value in enumerate(operands if len(operands) > 1 else ()):
            for tensor, condition in value.cases(Tensor):
                source = tensor.traits.float32
                if source is None or tensor.traits.dtype != "float32":
                    continue
                for other in (at for at in range(len(operands)) if at != index):
                    for half, when in _half(operands[other], operation, *vocabulary.HALF):
                        if (
                            _clash(operation, source, half)
                            and half.policy
                            and possible(operation.condition, condition, when)
                        ):
                            yield Clash(operation, index, other, source, tensor.traits, half.policy)


def _clash(operation: Operation, source: Float32, half: Traits) -> bool:
    """Keras 3 promotes, which is a fault only if float32 was not asked for."""
    symbolic = half.symbolic and operation.site.module.target == "keras3"
    return not symbolic and not (operation.promotes and source.how == "upcast")
