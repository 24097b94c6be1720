"""Notes the state and the arithmetic for which a half dtype has too few digits."""

import ast

from precision_lint.frameworks.torch import guesses
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import LENT_WEIGHT, WEIGHT
from precision_lint.interpreter.objects import Args
from precision_lint.interpreter.semantics import Operands
from precision_lint.interpreter.values import Value, const
from precision_lint.tensors import hazards, observations, ranges
from precision_lint.tensors.dtypes import EXACT_INTEGERS, HALF
from precision_lint.tensors.semantics import halves
from precision_lint.tensors.tensor import Tensor
from precision_lint.training.events import Accumulated
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_NORMALIZE_EPSILON = 1e-12
_ROUNDING_STEPS = 3
"""An average stalls if it takes in no more than so many times the spacing of its dtype."""


def note_call(torch: Context, name: str, args: Args, result: Value, site: Site) -> None:
    """The first argument is the tensor that a method is called on."""
    vm, first = torch.vm, args.first("input")
    if name == "normalize" and not args.more:
        epsilon = args.get(3, "eps") or const(_NORMALIZE_EPSILON)
        half = list(halves(vm, result, "float16"))
        hazards.conversions(torch, name, [(None, epsilon)], half, site)
    elif name in ("gather", "take_along_dim"):
        for tensor, _ in halves(vm, first, "bfloat16"):
            if tensor.policy and tensor.range == ranges.LOGARITHMS:
                vm.observe(observations.LogarithmsPicked(site, (), "", tensor.policy))
    elif name == "lerp" and (share := args.get(2, "weight")):
        written = site.arguments[-1:] or [site.at(each.value) for each in site.keywords]
        _note_average(torch, first, share.literal(), written[-1] if written else None, site)


def note_operation(torch: Context, meaning: str, operands: Operands, site: Site) -> None:
    if len(operands) != 2:
        return
    for (_, value), (place, other) in (operands, operands[::-1]):
        if meaning == "multiply" and not torch.vm.is_in_layer:
            factor = other.literal() or ...  # A decay of 0 is only that of the first step.
            is_plain = place is not None and syntax.dotted(place.node)
            share = 1 - factor if isinstance(factor, float) else factor
            _note_average(torch, value, share, place if is_plain else None, site)
        if meaning in ("multiply", "matmul"):
            _note_buffer(torch, value, other, site)
    if meaning == "add" and isinstance(site.node, ast.AugAssign):
        _note_total(torch, operands, site)


def _note_average(
    torch: Context, weights: Value, share: object, written: Site | None, site: Site
) -> None:
    for tensor, _ in halves(torch.vm, weights, *HALF):
        if tensor.origin not in (WEIGHT, LENT_WEIGHT) or not tensor.dtype or not tensor.policy:
            continue
        if isinstance(share, float):
            if 0 < share <= _ROUNDING_STEPS / EXACT_INTEGERS[tensor.dtype]:
                torch.vm.observe(observations.SlowAverage(site, tensor.dtype, share, tensor.policy))
        elif share is ... and written and guesses.DECAY.fits_part_of(written.node):
            torch.vm.observe(observations.SlowAverage(site, tensor.dtype, None, tensor.policy))


def _note_buffer(torch: Context, buffer: Value, other: Value, site: Site) -> None:
    spans = [t.range for t in buffer.of(Tensor) if t.range and t.range.kind == "rounded"]
    if spans and any(tensor.counts_to for tensor in other.of(Tensor)):
        for policy in torch.casts:
            torch.vm.observe(observations.RoundedBuffer(spans[0].site or site, site, policy))


def _note_total(torch: Context, operands: Operands, site: Site) -> None:
    """A total that is a Python number takes the dtype of the first tensor that is added to it."""
    vm, ((target, total), (_, term)) = torch.vm, operands
    if not vm.iterations or vm.is_in_layer or vm.recording.kind != "entry" or not target:
        return
    typed = [tensor for tensor in total.of(Tensor) if not tensor.weak_dtype]
    for tensor, _ in halves(vm, total if typed else term, *HALF):
        if tensor.dtype and tensor.policy and guesses.TOTAL.fits_part_of(target.node):
            vm.record(Accumulated(tensor.dtype, tensor.policy), site)
