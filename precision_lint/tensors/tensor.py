"""What is known of a tensor. A value holds one of these for each dtype that it may have."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from precision_lint.interpreter.objects import Instance, Mapping, Parts, Seq, held_by
from precision_lint.interpreter.reasons import UNMODELLED, Reason
from precision_lint.interpreter.values import (
    ALWAYS,
    EMPTY,
    Cells,
    Condition,
    Const,
    Unknown,
    Value,
    compatible,
    join,
    one,
)
from precision_lint.tensors.dtypes import HALF, InForce, Untraced, Written
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.scaling import Scaling
from precision_lint.workspace.modules import Site

SQUASHING = frozenset({"softmax", "sigmoid"})


class Producer(NamedTuple):
    """A `layer` of this kind, or else a `function`, that computed numbers in half precision."""

    site: Site
    activation: str | None
    policy: InForce
    layer: str = ""
    function: str = ""
    width: object = None
    """Tells apart the layers that one line makes."""
    symbolic: bool = False
    obstacle: str = ""
    """Why its dtype cannot be changed at its site."""


class DType(NamedTuple):
    """A dtype that is read from a policy or a tensor, and not written out."""

    name: str
    policy: InForce | None
    follows: tuple[Producer, ...] = ()


class Tensor(NamedTuple):
    """`policy` is set if the dtype is a policy's. `origin` says who chose it or, if it is None,
    why it is not known.
    """

    dtype: str | None = None
    policy: InForce | None = None
    origin: Written | Reason | Untraced | None = None
    range: Range | None = None
    scaling: Scaling | None = None
    holds: tuple[Producer, ...] = ()
    """Whose numbers these are, unchanged."""
    follows: tuple[Producer, ...] = ()
    """The softmaxes and sigmoids whose dtype it has inherited."""
    symbolic: bool = False

    @property
    def is_half(self) -> bool:
        return self.policy is not None and self.dtype in HALF

    @property
    def float32(self) -> Written | None:
        """Where it became float32 whatever the policy."""
        fixed = self.dtype == "float32" and isinstance(self.origin, Written)
        return self.origin if fixed and isinstance(self.origin, Written) else None

    @property
    def heads(self) -> tuple[Producer, ...]:
        """The softmaxes and sigmoids among those that it `holds`."""
        return self.holds and tuple([p for p in self.holds if p.activation in SQUASHING])

    @property
    def counts_to(self) -> float | None:
        return self.range.high if self.range and self.range.kind == "positions" else None

    def retyped(self, like: "Tensor") -> "Tensor":
        return self._replace(dtype=like.dtype, policy=like.policy, origin=like.origin)


class Variable(Instance):
    """A tensor that can be assigned to."""

    described_by = ("tensor",)

    def __init__(self, cells: Cells, tensor: Tensor) -> None:
        self.cells, self.tensor = cells, tensor


class Size(Unknown):
    """A large number of which only the order is kept."""

    described_by = ("about",)

    def __init__(self, about: int) -> None:
        self.about = about


_HOLDERS = frozenset({Tensor, Variable, Seq, Parts, Mapping})
PLAIN = Tensor(origin=Untraced(UNMODELLED))


def as_tensor(item: object, site: Site | None = None) -> Tensor:
    """What is known of anything that is used as a tensor at a site."""
    if isinstance(item, Tensor):
        return item
    if isinstance(item, Variable):
        return item.tensor
    if isinstance(item, Size):
        return Tensor(range=Range(0, item.about, None, "length"))
    if isinstance(item, Const) and site is not None and isinstance(item.value, int | float):
        return Tensor(range=Range(item.value, item.value, site))
    return Tensor(origin=Untraced(item.reason)) if isinstance(item, Unknown) else PLAIN


def tensors_in(value: Value, wanted: Callable[[Tensor], object] = bool) -> Value:
    """The tensors in a value, however they are nested in lists, pairs and dictionaries."""
    found: list[tuple[object, Condition]] = []
    seen: set[object] = set()
    pending = [(value, ALWAYS)]
    for inner, outer in pending:
        for item, condition in inner.options:
            kind = type(item)
            if kind not in _HOLDERS or (outer and not compatible(outer, condition)):
                continue
            if kind is Tensor or kind is Variable:
                found += [(item, outer | condition)] if wanted(as_tensor(item)) else []
            elif item not in seen:
                seen.add(item)
                pending += [(part, outer | condition) for part in held_by(item)]
    return join([Value(tuple(found)), EMPTY]) if len(found) > 1 else Value(tuple(found))


def scalings_of(value: Value) -> list[Scaling]:
    return [tensor.scaling for tensor in value.of(Tensor) if tensor.scaling]


def flowing(value: Value) -> Value:
    """The losses and gradients in a value."""
    return tensors_in(value, attrgetter("scaling"))


def carried(values: list[Value], *, manual: bool = False) -> Value | None:
    """The result of computing something from losses or gradients, if there are any."""
    found = [flows for value in values if (flows := flowing(value)).options]
    if not found:
        return None
    manual = manual or len({s.kind for flows in found for s in scalings_of(flows)}) > 1

    def carry(item: object) -> Value:
        if (old := as_tensor(item).scaling) is None:
            return one(item)
        unseen = manual and bool(old.kind != "loss" or old.power)
        return one(Tensor(scaling=old._replace(touched=True, manual=old.manual or unseen)))

    return found[0].map(carry)
