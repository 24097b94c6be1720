"""What is known of a tensor. A value holds one of these for each dtype that it may have."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from precision_lint.interpreter.objects import Instance, Mapping, Parts, Seq, held_by
from precision_lint.interpreter.reasons import UNMODELLED, Reason
from precision_lint.interpreter.values import (
    ALWAYS,
    EMPTY,
    Cells,
    Condition,
    Const,
    Number,
    Unknown,
    Value,
    compatible,
    join,
    one,
)
from precision_lint.tensors.dtypes import ASSUMED, HALF, ExplicitDtype, PolicyRef, Untraced
from precision_lint.tensors.ranges import Range
from precision_lint.tensors.scaling import Scaling
from precision_lint.workspace.modules import Site

Origin = ExplicitDtype | Reason | Untraced | None
SQUASHING = frozenset({"softmax", "sigmoid"})


class Producer(NamedTuple):
    """A `layer` of this kind, or else a `function`, that computed numbers in half precision."""

    site: Site
    activation: str | None
    policy: PolicyRef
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
    policy: PolicyRef | None
    follows: tuple[Producer, ...] = ()
    origin: ExplicitDtype | Reason | None = None

    @classmethod
    def of(cls, tensor: "Tensor") -> "DType":
        kept = tensor.float32 or (ASSUMED if tensor.origin == ASSUMED else None)
        return cls(tensor.dtype or "", tensor.policy, tensor.softmax_outputs + tensor.follows, kept)

    @property
    def sure(self) -> bool:
        return self.origin != ASSUMED


class Taint(NamedTuple):
    """Marks what is computed from a fault at `site`, for as long as it would need float32.

    An `angle` needs it up to its sine, a `norm` until something is divided by it, and the `inverse`
    of a norm until something is multiplied by it. What a `clash` needs is yet to be seen.
    """

    site: Site
    kind: Literal["angle", "norm", "inverse", "clash"]
    dtype: str


class Tensor(NamedTuple):
    """`policy` is set if the dtype is a policy's. `origin` says who chose it or, if it is None,
    why it is not known.
    """

    dtype: str | None = None
    policy: PolicyRef | None = None
    origin: Origin = None
    range: Range | None = None
    scaling: Scaling | None = None
    producers: tuple[Producer, ...] = ()
    """Whose numbers these are, unchanged."""
    follows: tuple[Producer, ...] = ()
    """The softmaxes and sigmoids whose dtype it has inherited."""
    symbolic: bool = False
    weak_dtype: str = ""
    """Set, in place of `dtype`, for what takes the dtype of any tensor that it meets: `int`,
    `float`, or the dtype of a NumPy array, which is `array` if it is not known.
    """
    taint: Taint | None = None
    scalar: bool = False
    """Whether it has no axes, for a framework in which that lets any other tensor's dtype win."""

    @property
    def is_half(self) -> bool:
        return self.policy is not None and self.dtype in HALF

    @property
    def float32(self) -> ExplicitDtype | None:
        """Where it became float32 whatever the policy."""
        fixed = self.dtype == "float32" and isinstance(self.origin, ExplicitDtype)
        return self.origin if fixed and isinstance(self.origin, ExplicitDtype) else None

    @property
    def softmax_outputs(self) -> tuple[Producer, ...]:
        """The softmaxes and sigmoids among those its `producers`."""
        return self.producers and tuple([p for p in self.producers if p.activation in SQUASHING])

    @property
    def counts_to(self) -> float | None:
        return self.range.high if self.range and self.range.kind == "positions" else None

    def bare(self) -> "Tensor":
        """Another tensor of the same dtype, of whose values nothing is known."""
        return Tensor(self.dtype, self.policy, self.origin)

    def derived(
        self,
        span: Range | None,
        scaling: Scaling | None,
        producers: tuple[Producer, ...],
        follows: tuple[Producer, ...],
        symbolic: bool,
    ) -> "Tensor":
        """The result of an operation that keeps this dtype. `_replace` takes twice as long."""
        return Tensor(
            self.dtype,
            self.policy,
            self.origin,
            span,
            scaling,
            producers,
            follows,
            symbolic,
            self.weak_dtype,
            scalar=self.scalar,
        )

    def retyped(self, like: "Tensor") -> "Tensor":
        return self._replace(dtype=like.dtype, policy=like.policy, origin=like.origin)


class Variable(Instance):
    """A tensor that can be assigned to.

    One that is `autocast` is read in the compute dtype. One that `promotes` does so in its
    operators, and converts what is assigned to it.
    """

    described_by = ("tensor", "autocast", "promotes")

    def __init__(
        self, cells: Cells, tensor: Tensor, autocast: bool = False, promotes: bool = False
    ) -> None:
        self.cells, self.tensor, self.autocast, self.promotes = cells, tensor, autocast, promotes


_HOLDERS = frozenset({Tensor, Variable, Seq, Parts, Mapping})
PLAIN = Tensor(origin=Untraced(UNMODELLED))


def as_tensor(item: object, site: Site | None = None) -> Tensor:
    """What is known of anything that is used as a tensor at a site."""
    if type(item) is Tensor:
        return item
    if isinstance(item, Variable):
        return item.tensor
    if type(item) is Number:
        span = Range(0, item.about, None, "length") if item.about else None
        return Tensor(range=span, weak_dtype=item.kind.__name__)
    if type(item) is Const and isinstance(item.value, int | float):
        span = Range(item.value, item.value, site) if site else None
        return Tensor(range=span, weak_dtype=type(item.value).__name__)
    if type(item) is Seq:
        return Tensor(weak_dtype=_kind_of_numbers(item))
    if isinstance(item, Unknown) and item.reason is not UNMODELLED:
        return Tensor(None, None, Untraced(item.reason))
    return PLAIN


def _kind_of_numbers(listed: Seq, depth: int = 3) -> str:
    parts = [item for value in listed.contents() for item in value.items] if depth else []
    kinds = {
        _kind_of_numbers(p, depth - 1) if type(p) is Seq else as_tensor(p).weak_dtype for p in parts
    }
    return min(kinds) if kinds and kinds <= {"float", "int"} else ""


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


def has_known_dtype(value: Value) -> bool | None:
    """None unless the value is a tensor, or was computed from one by code out of sight."""
    known = None
    for item, _ in value.options:
        if type(item) is Tensor and not item.weak_dtype:
            known = known is not False and item.dtype is not None
        elif type(item) is Unknown and item.reason.of_tensors:
            known = False
    return known and not any(type(item) is Unknown for item, _ in value.options)


def is_unknown_tensor(item: object) -> bool:
    """Whether it is a tensor of which nothing is known."""
    return type(item) is Tensor and not (
        item.dtype or item.range or item.scaling or item.weak_dtype
    )


def representatives(alike: Sequence[object]) -> Sequence[object]:
    """Tensors of one dtype. What goes wrong with a plain one goes wrong with any other too."""
    tensors = [item for item in alike if type(item) is Tensor]
    if len(tensors) < max(2, len(alike)):
        return alike
    marked = [
        t for t in tensors if for_a_key(t).range or t.softmax_outputs or t.follows or t.scaling
    ]
    return marked or [
        min(tensors, key=lambda t: (t.origin == ASSUMED, not t.float32, not t.producers))
    ]


def for_a_key(tensor: Tensor) -> Tensor:
    """Without what a callee cannot tell apart. Only a range that is near a limit matters."""
    span = tensor.range
    is_harmless = (
        span and span.kind in ("values", "bounded") and not (span.extreme or span.is_lowest)
    )
    if span and span.kind == "positions":
        span = span._replace(site=None)
    tensor, span = without_reason(tensor), None if is_harmless else span
    is_bare = tensor.taint is None and tensor.range is span
    return tensor if is_bare else tensor._replace(taint=None, range=span)


def without_reason(tensor: Tensor) -> Tensor:
    """Why a dtype is unknown is a matter for the `dtypes` command alone."""
    has_reason = tensor.dtype is None and tensor.origin not in (None, PLAIN.origin)
    return tensor._replace(origin=PLAIN.origin) if has_reason else tensor
