"""Notes the operands on which an operation raises."""

import ast

from precision_lint.frameworks.torch import events, model_inputs, results, signatures
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import UNSURE, WEIGHT, Part
from precision_lint.frameworks.torch.signatures import Signature
from precision_lint.interpreter.objects import within
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import NONE, Value, possible
from precision_lint.tensors import agreement, hazards, observations
from precision_lint.tensors.dtypes import FLOATS, HALF, INTEGERS, is_autocast
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import Tensor, as_tensor
from precision_lint.training.events import Region
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_WRITES = ("index_", "scatter", "masked_scatter", "put", "[]=")
"""Their first operand is written to, so it is the other that must give way."""
_LETTERS: dict[str | None, str] = {
    **dict.fromkeys(("int32", "int64"), "i"),
    "bool": "b",
    **dict.fromkeys(FLOATS, "f"),
}
_PINNING = frozenset({"_keep_in_fp32_modules", "_keep_in_fp32_modules_strict"})
"""With these, transformers and diffusers leave some of a model's weights in float32."""
_TRANSFORMS = ("fft.", "stft")


def note(
    torch: Context, signature: Signature, setting: object, operands: Operands, site: Site
) -> None:
    region = setting if isinstance(setting, Region) else None
    if region == UNSURE or (region and not region.dtype):
        mode = "cuda"  # under which the least raises
    else:
        (mode,) = results.modes(region)
        if region and signature.result(mode, "ff") == "banned":
            name = f"torch.{signature.name}"
            torch.vm.observe(events.Banned(site, name, region.policy, not signature.weighted))
            return
    if torch.inside and not signature.weighted:
        _note_kinds(torch, signature, operands, site)
    if signature.no_cpu:
        _note_kernel(torch, signature, mode, operands, site)
    elif len(operands) > 1 and setting is not Part.SWITCHED_OFF:
        for (half, full), key in ((operands[:2], "hf"), (operands[1::-1], "fh")):
            if signature.result(mode, key) == "raises" or _only_cuda_raises(signature, mode, half):
                note_clash(torch, signature.name, half, full, key == "hf", site)


def _only_cuda_raises(signature: Signature, mode: str, half: tuple[Site | None, Value]) -> bool:
    if mode != "plain" or signature.name not in signatures.CUDA_REFUSES_FLOAT32_WEIGHTS:
        return False
    return not any(t.policy and t.policy.name.startswith("cpu") for t in half[1].of(Tensor))


def _note_kernel(
    torch: Context, signature: Signature, mode: str, operands: Operands, site: Site
) -> None:
    result = signature.result(mode, "hh")
    # CUDA has these in float16, but only for lengths that are powers of two.
    partial = signature.name.startswith(_TRANSFORMS) and result in ("complex32", "half", "raises")
    if result != "raises" and not partial and "complex32" not in str(result):
        return
    for place, value in operands[:1]:
        for tensor, _ in halves(torch.vm, value, *signature.no_cpu):
            assert tensor.dtype and tensor.policy
            cpu_only = mode != "cpu" and not partial and tensor.dtype not in signature.no_cuda
            places = tuple(at for at, _ in operands if at) if place else ()
            real = signature.plain["ff"] == "float32" and not is_autocast(tensor.policy)
            dtype_expr = torch.dtype_expr_at(tensor.dtype, site, place) if real else ""
            about = tensor.dtype, tensor.policy, cpu_only, places, "same", dtype_expr
            by_length = partial and tensor.dtype == "float16"
            name = f"torch.{signature.name}"
            torch.vm.observe(observations.Refused(site, name, *about, by_length))


def note_clash(
    torch: Context,
    name: str,
    half: tuple[Site | None, Value],
    full: tuple[Site | None, Value],
    half_first: bool,
    site: Site,
) -> None:
    """One operand may be half, and the other is float32 whatever the region."""
    vm = torch.vm
    cases = model_inputs.told_apart(full[1].given(vm.state.path).cases(Tensor))
    if any(tensor.dtype != "float32" or tensor.scalar for tensor, _ in cases):
        return
    for low, when in halves(vm, half[1], *HALF):
        high = next((t for t, c in cases if possible(vm.state.path, c, when)), None)
        assert low.dtype and low.policy
        # Code out of sight may have converted the weights for a tensor that was cast by hand.
        if high is None or low.scalar or (high.origin == WEIGHT and not is_autocast(low.policy)):
            continue
        if _is_of_another_mode(torch, low):
            continue
        # If nothing tells the two apart, the other operand may be float32 only when this one is.
        if any(t.dtype == "float32" and possible(when, c) for t, c in half[1].cases(Tensor)):
            continue
        if low.origin == WEIGHT and not _PINNING.isdisjoint(site.module.names):
            continue
        if model_inputs.is_doubtful(full[1].given(vm.state.path), high, when):
            continue
        if model_inputs.note_failure(torch, high, low, site):
            continue
        if blamed := vm.settings["function"].only(Site):
            vm.observe(events.BackwardClash(blamed, site, low.policy))
            continue
        down = half_first if name.startswith(_WRITES) else low.origin == WEIGHT and not half[0]
        (place, _), (other, _) = (full, half) if down else (half, full)
        got, due = (high, low) if down else (low, high)
        dtype_expr = f"{other.text}.dtype" if other and syntax.dotted(other.node) else ""
        callee = syntax.dotted(getattr(site.node, "func", None))
        if down and name.startswith(("nn.Conv", "nn.Linear")) and callee:
            is_part = vm.settings.get("_sequential", NONE).only(Site) is site
            written = ".".join(callee)
            dtype_expr = (
                f"next({written}.parameters()).dtype" if is_part else f"{written}.weight.dtype"
            )
        elif down and not dtype_expr:
            dtype_expr = torch.dtype_expr_at(low.dtype, site, other)
        consumer = "an assignment through an index" if name == "[]=" else f"torch.{name}"
        about = got.bare(), due.dtype or "", dtype_expr, low.policy, place is not None
        vm.observe(observations.Unexpected(place or site, consumer, *about))


def _is_of_another_mode(torch: Context, half: Tensor) -> bool:
    """Whether its region is still in force in the mode that made it, and that mode is not this."""
    around = torch.vm.settings["autocast"].of(Region)
    return not torch.regions and any(
        half.policy and r.policy.name == half.policy.name for r in around
    )


def note_index(torch: Context, key: Value, site: Site) -> None:
    if key.has(Tensor) and all(as_tensor(item).dtype in FLOATS for item in key.live):
        agreement.expect_kind(
            torch, "an index", [(site.at(site.node_as(ast.Subscript).slice), key)], "int32", site
        )


def _note_kinds(torch: Context, signature: Signature, operands: Operands, site: Site) -> None:
    """Integers and booleans, where only floats will do."""
    tensors = [
        (at, v) for at, v in operands[:2] if not all(as_tensor(i).weak_dtype for i in v.items)
    ]
    kinds = [{_LETTERS.get(as_tensor(item).dtype, "?") for item in v.live} for _, v in tensors]
    letters = "".join(kind.pop() if len(kind) == 1 else "?" for kind in kinds)
    if len(tensors) < len(operands[:2]) and signature.name != "subtract":
        return  # A number may widen it.
    key = letters * 2 if len(letters) == 1 else "".join(sorted(letters, key="f".__ne__))
    if key[-1:] in ("i", "b") and signature.plain.get(key) == "raises":
        whole = [each for each, letter in zip(tensors, letters, strict=True) if letter != "f"]
        agreement.expect_kind(torch, f"torch.{signature.name}", whole, "float32", site)


def note_store(torch: Context, receiver: Value, key: Value, value: Value, site: Site) -> None:
    """A slice converts what is assigned to it. A tensor of indices, or a mask, does not."""
    indices = [item for item in within([key]) if type(item) is Tensor and item.dtype in INTEGERS]
    if not isinstance(statement := site.parent, ast.Assign):
        return
    ours, given = (site.at(vars(site.node)["value"]), receiver), (site.at(statement.value), value)
    hazards.conversions(torch, "fill", [given], list(halves(torch.vm, receiver, "float16")), site)
    if any(not index.scalar for index in indices):
        note_clash(torch, "[]=", ours, given, True, site)
        note_clash(torch, "[]=", given, ours, False, site)
