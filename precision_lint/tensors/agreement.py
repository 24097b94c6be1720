"""Notes the tensors that must have the same dtype, or a given one, and do not."""

from collections.abc import Container
from itertools import permutations

from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import Condition, Value, possible
from precision_lint.tensors import observations
from precision_lint.tensors.dtypes import ASSUMED, FLOATS, HALF, INTEGERS, ExplicitDtype, PolicyRef
from precision_lint.tensors.semantics import TensorSemantics, halves
from precision_lint.tensors.tensor import Tensor, as_tensor
from precision_lint.workspace import variables
from precision_lint.workspace.modules import Site

_ARITHMETIC = ("add", "subtract", "multiply", "divide")
_RANKS: dict[str | None, int] = {
    "bool": 1,
    "uint8": 2,
    "int32": 3,
    "int64": 4,
    "float64": 5,
    "float32": 6,
}
"""Of two full-width dtypes that meet, the lower is the stray."""


def _sole(semantics: TensorSemantics, value: Value) -> Tensor | None:
    """The tensor that a value is on this path, if its dtype leaves no doubt."""
    live = value.given(semantics.vm.state.path).live
    first = live[0] if live else None
    if type(first) is not Tensor or first.dtype is None or first.origin == ASSUMED:
        return None
    return first if all(getattr(item, "dtype", None) == first.dtype for item in live) else None


def _at_stake(semantics: TensorSemantics) -> PolicyRef | None:
    """Where no half tensor is involved, only a layer under a half policy is checked."""
    policies = semantics.vm.framework.half_policies() if semantics.inside else ()
    return next((policy for policy in policies if isinstance(policy, PolicyRef)), None)


def _on_some_path(cases: list[tuple[Tensor, Condition]]) -> list[Tensor]:
    """The tensors that some path has in place of half ones.

    A half dtype that is written out was chosen by a flag, which most likely sets the policy too.
    """
    halved = [(tensor, condition) for tensor, condition in cases if tensor.is_half]
    if any(isinstance(tensor.origin, ExplicitDtype) for tensor, _ in halved):
        return []
    return [t for t, c in cases if not any(possible(c, other) for _, other in halved)]


def _clashes(
    semantics: TensorSemantics,
    stray: Value,
    lead: Value,
    computes: bool = False,
    on_any_path: bool = False,
) -> list[tuple[Tensor, Tensor]]:
    vm, sole = semantics.vm, _sole(semantics, stray)
    found = []
    # Two values that each may be either dtype are usually the same dtype.
    unsure = any(t.float32 and possible(vm.state.path, c) for t, c in lead.cases(Tensor))
    for half, when in halves(vm, lead, *HALF) if not unsure else ():
        cases = [(t, c) for t, c in stray.cases(Tensor) if possible(vm.state.path, c, when)]
        meeting = _on_some_path(cases) if on_any_path else [tensor for tensor, _ in cases]
        for tensor in meeting if not any(t.is_half for t in meeting) else ():
            sure = tensor is sole and (
                tensor.dtype in FLOATS
                or half.origin != ASSUMED
                or (tensor.dtype == "bool" and computes)
            )
            if tensor.float32 or (sure and tensor.dtype not in HALF):
                found.append((tensor, half))
    other = _sole(semantics, lead) if sole and not found else None
    if sole and other and _RANKS.get(sole.dtype, 9) < _RANKS.get(other.dtype, 0):
        found.append((sole, other))
    return found


def note(
    semantics: TensorSemantics, name: str, operands: Operands, site: Site, promotes: bool
) -> str | None:
    """Note the operands that disagree. Returns the half dtype of any that did."""
    typed = [side for side in operands if any(tensor.dtype for tensor in side[1].of(Tensor))]
    if len(typed) < 2 or len({t.dtype for _, value in typed for t in value.of(Tensor)}) < 2:
        return None
    half = None
    for (place, value), (other, partner) in permutations(typed, 2):
        for stray, lead in _clashes(semantics, value, partner, name in _ARITHMETIC, True):
            policy = lead.policy if lead.is_half else _at_stake(semantics)
            if policy is None or lead.dtype is None or (promotes and not stray.float32):
                continue
            origin = stray.origin
            source = (
                origin
                if isinstance(origin, ExplicitDtype)
                else ExplicitDtype(place or site, "result", "")
            )
            sides = (
                stray.bare()._replace(range=stray.range),
                lead.bare()._replace(symbolic=lead.symbolic),
                policy,
            )
            dtype_expr = [
                semantics.dtype_expr_at(lead.dtype, site, near)
                for near in (other, None)
                if lead.is_half
            ]
            semantics.vm.observe(
                observations.Mismatch(
                    site,
                    place,
                    other,
                    source,
                    *sides,
                    promotes,
                    name,
                    tuple(filter(None, dtype_expr)),
                    semantics.inside,
                    any(tensor.is_half for tensor in value.of(Tensor)),
                )
            )
            half = lead.dtype if lead.is_half else half
    return half


def _dtype_expr_in(semantics: TensorSemantics, dtype: str, place: Site | None, site: Site) -> str:
    """The place may be inside a function that the call at the site is given."""
    dtype_expr = semantics.dtype_expr_at(dtype, site)
    if place is None or place.scope is site.scope:
        return dtype_expr
    name = dtype_expr.partition(".")[0]
    is_same = name and variables.lookup(place, name).scope is variables.lookup(site, name).scope
    return dtype_expr if site.scope in place.ancestors() and is_same else ""


def expect(
    semantics: TensorSemantics,
    consumer: str,
    operand: Operands,
    wanted: Value,
    site: Site,
    dtype_expr: str = "",
) -> None:
    """A consumer takes only the dtype of the `wanted` tensors, which may be written out."""
    reason = Reason(Why.OUTSIDE, site, consumer)
    semantics.vm.escape([wanted, *(value for _, value in operand)], reason, site)
    for place, value in operand:
        pairs = _clashes(semantics, value, wanted)
        pairs += [(half, fixed) for fixed, half in _clashes(semantics, wanted, value)]
        for got, due in pairs:
            policy = next((t.policy for t in (got, due) if t.is_half), None) or _at_stake(semantics)
            if policy is not None and due.dtype is not None:
                text = dtype_expr or (
                    _dtype_expr_in(semantics, due.dtype, place, site) if due.is_half else ""
                )
                about = (
                    got.bare()._replace(range=got.range),
                    due.dtype,
                    text,
                    policy,
                    place is not None,
                )
                semantics.vm.observe(observations.Unexpected(place or site, consumer, *about))


def expect_kind(
    semantics: TensorSemantics, consumer: str, operands: Operands, wanted: str, site: Site
) -> None:
    """A consumer takes only booleans, or only whole numbers of any width, or only floats."""
    kind = {"bool": ("bool",), "int32": INTEGERS[1:], "float32": FLOATS}[wanted]
    for place, value in operands:
        got = _sole(semantics, value)
        if (
            got
            and got.dtype not in kind
            and (policy := got.policy if got.is_half else _at_stake(semantics))
        ):
            about = got.bare()._replace(range=got.range), wanted, "", policy, place is not None
            semantics.vm.observe(observations.Unexpected(place or site, consumer, *about))


def note_kinds(
    semantics: TensorSemantics,
    consumer: str,
    operands: Operands,
    refused: Container[str],
    site: Site,
) -> None:
    """Note the integers and booleans that an operation refuses, or cannot convert a number to."""
    tensors = [(place, value) for place, value in operands if _sole(semantics, value)]
    dtypes = {t.dtype for _, value in operands for t in value.of(Tensor) if t.dtype}
    if not tensors or len(dtypes) != 1 or not dtypes.isdisjoint(FLOATS):
        return
    if consumer == "multiply" and dtypes == {"bool"} and len(tensors) == len(operands):
        return  # TensorFlow's `*` takes two booleans for their conjunction.
    hosts = {
        as_tensor(value.only(object)).weak_dtype for _, value in operands if not value.has(Tensor)
    }
    if "float" in hosts or "integers" in refused:
        expect_kind(semantics, consumer, tensors, "float32", site)
    elif dtypes == {"bool"} and ("int" in hosts or "booleans" in refused):
        expect_kind(semantics, consumer, tensors, "int32", site)
