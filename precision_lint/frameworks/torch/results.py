"""Finds the dtype of a result from a signature, the region and the operands."""

from collections.abc import Sequence
from functools import lru_cache

from precision_lint.frameworks.torch import promotion, signatures
from precision_lint.frameworks.torch.objects import UNSURE, WEIGHT
from precision_lint.frameworks.torch.signatures import MODES, Result, Signature
from precision_lint.tensors.dtypes import (
    FLOATS,
    HALF,
    INTEGERS,
    ExplicitDtype,
    PolicyRef,
    Untraced,
    promoted,
)
from precision_lint.tensors.tensor import PLAIN, Origin, Tensor
from precision_lint.training.events import Region
from precision_lint.workspace.modules import Site

Path = tuple[int, ...]
_Traits = tuple[str | None, PolicyRef | None, Origin, str, bool]
"""The fields of a tensor that have a say in the result's dtype."""
FAILURES = ("raises", "banned")


def modes(region: Region | None) -> Sequence[str]:
    return ("plain",) if region is None else MODES if region == UNSURE else (region.device,)


def deciding(operands: Sequence[Tensor]) -> list[Tensor]:
    """The operands that have a say: floats before integers, and those with axes before others."""
    tensors = [tensor for tensor in operands if not tensor.weak_dtype]
    inexact = [tensor for tensor in tensors if tensor.dtype not in INTEGERS]
    return [tensor for tensor in inexact if not tensor.scalar] or inexact or tensors


def keys(tensors: Sequence[Tensor]) -> set[str]:
    """The keys of a signature that these operands may stand for."""
    if all(tensor.dtype in INTEGERS for tensor in tensors):
        return {"bb" if all(tensor.dtype == "bool" for tensor in tensors) else "ii"}
    first, *rest = ("hf" if not t.dtype else "h" if t.dtype in HALF else "f" for t in tensors)
    found = set() if any(tensor.dtype for tensor in tensors) else {"ii"}
    for ours in first:
        other = "f" if ours == "h" else "h"
        found.update([ours + other] if any(other in letters for letters in rest) else ())
        found.update([ours * 2] if other not in rest else ())
    return found


def part(result: Result, path: Path) -> Result:
    for index in path:
        result = result[index] if isinstance(result, list) and index < len(result) else result
    return result


def decide(
    name: str, region: Region | None, path: Path, site: Site | None, operands: Sequence[Tensor]
) -> Tensor:
    """The dtype of the result, or of the part of it that the path leads to.

    Without a `site` it is not told where a dtype was chosen, which leaves fewer possibilities.
    """
    traits = [
        (
            t.dtype,
            t.policy,
            t.origin if site or t.origin == WEIGHT else promotion.kept(t.origin),
            t.weak_dtype,
            t.scalar,
        )
        for t in operands
    ]
    return (_decide if site else _remembered)(name, region, path, site, *traits)


def _decide(
    name: str, region: Region | None, path: Path, site: Site | None, *traits: _Traits
) -> Tensor:
    operands = [
        Tensor(dtype, policy, origin, weak_dtype=weak_dtype, scalar=scalar)
        for dtype, policy, origin, weak_dtype, scalar in traits
    ]
    signature, tensors = signatures.of(name), deciding(operands)
    assert signature is not None
    if not tensors:
        return PLAIN
    wanted = keys(tensors)
    if wanted <= {"ii", "bb"} and any(tensor.weak_dtype == "float" for tensor in operands):
        wanted, tensors = (
            {"ff"},
            [Tensor("float32", None, ExplicitDtype(site, "result", name) if site else None)],
        )
    known = [tensor for tensor in tensors if tensor.dtype]
    if len({t.dtype for t in known if t.is_half and t.policy and _is_a_mode(t.policy)}) > 1:
        return PLAIN  # These come from two modes, which no run has at once.
    unknown = next((t for t in tensors if type(t.origin) is Untraced), PLAIN)
    found: dict[str | None, Tensor] = {}
    for mode in modes(region):
        lowers = part(signature.result(mode, "ff"), path) == "half"
        likely = (wanted - {"ii"} if lowers else wanted) or wanted
        results = {part(signature.result(mode, key), path) for key in likely}
        if results <= {*FAILURES} and len(known) > 2:  # Only the first two need agree.
            results = {part(signature.result(mode, key), path) for key in keys(known[:2])}
        for result in results.difference(FAILURES):
            if result == "half" and lowers and region and "float64" not in (t.dtype for t in known):
                made = region.half if region.dtype else PLAIN
                if made.dtype and mode == "cuda" and name in signatures.CUDNN_CASTS_TO_FLOAT16:
                    made = made._replace(dtype="float16")
            else:
                made = _tensor(signature, result, known, path, site)
            found.setdefault(made.dtype, made)
    made = found.popitem()[1] if len(found) == 1 else PLAIN
    if made.dtype is None:
        return unknown.bare()
    return (
        made._replace(scalar=True) if all(t.scalar for t in operands if not t.weak_dtype) else made
    )


def _is_a_mode(policy: PolicyRef) -> bool:
    """A cast that the code at hand makes has a place, and a mode that it is checked in has none."""
    return policy.site is None or policy.project_wide


_remembered = lru_cache(maxsize=4096)(_decide)


def _tensor(
    signature: Signature, result: Result, known: list[Tensor], path: Path, site: Site | None
) -> Tensor:
    dtypes = {tensor.dtype or "" for tensor in known}
    if "float64" in dtypes and result in ("half", "float32"):
        result = "float64"
    elif result == "half":
        halves = dtypes.intersection(HALF)
        result = promoted(halves) if halves else None
    elif result == "int64" and dtypes and dtypes <= {*INTEGERS[1:]}:
        counts = part(signature.plain["bb"], path) == "int64"
        result = result if counts else promoted(dtypes)
    if result not in FLOATS and result not in INTEGERS:
        return PLAIN
    alike = next((tensor for tensor in known if tensor.dtype == result), None)
    if alike and alike.origin == WEIGHT and any(tensor.origin != WEIGHT for tensor in known):
        alike = alike._replace(origin=None)
    elif alike and result == "float32" and any(promotion.is_followed(t.origin) for t in known):
        alike = promotion.leading([tensor for tensor in known if tensor.dtype == result])
    made = Tensor(
        result, None, ExplicitDtype(site, "result", f"torch.{signature.name}") if site else None
    )
    return promotion.settled(alike.bare()) if alike else made
