"""Mends the faults of dtype in PyTorch code."""

import ast

from precision_lint.editing import casting, style, torch_loops, torch_spelling
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Decorate
from precision_lint.engine.registry import TORCH, mends
from precision_lint.frameworks.findings import Finding, NoFix
from precision_lint.frameworks.torch import events, guesses
from precision_lint.frameworks.torch.objects import is_autocast
from precision_lint.tensors import trails
from precision_lint.tensors.observations import MasksAdded, Refused, Unexpected, Unrepresentable
from precision_lint.workspace import syntax

from . import _inputs, numerics


@mends("PRC202", frameworks=TORCH)
def lowest_of_dtype(finding: Finding[Unrepresentable], draft: Draft) -> None:
    use, site = finding.subject, finding.site
    call = use.operation
    fills = (syntax.called_name(call.node) or "").startswith("masked_fill")
    if not fills or not use.spelt or use.number > 0 or site.statement is not call.statement:
        numerics.smaller_mask(finding, draft)
        return
    filled = torch_loops.receiver(call)
    dtype = (
        f"{filled.text}.dtype"
        if syntax.dotted(filled.node) and filled.text != "torch"
        else use.spelt
    )
    draft.replace(site, f"{torch_spelling.spell(draft, site, 'torch.finfo')}({dtype}).min")
    draft.unsafe("the mask is now the lowest number in every dtype")


@mends("PRC203", frameworks=TORCH)
def keep_epsilon(finding: Finding[Unrepresentable], draft: Draft) -> None:
    """Under autocast a float32 result does no harm, so it need not be cast back."""
    use = finding.subject
    steps = trails.trail(draft.facts, use.start)
    if not any(step.ends or is_autocast(use.policy) for step in steps):
        raise NoFix("what it guards is not in this function; do that in float32, or use 1e-4")
    casting.lift(draft, use.start)
    draft.unsafe(numerics.IN_FLOAT32)


@mends("PRC207", frameworks=TORCH)
def float32_positions(finding: Finding[None], draft: Draft) -> None:
    site, steps = finding.site, trails.trail(draft.facts, finding.site)
    name = syntax.called_name(site.node)
    if name not in ("to", "type", "type_as", "half", "bfloat16", "arange"):
        raise NoFix("compute this from float32 tensors, with autocast switched off")
    products = [step for step in steps if step.name in ("multiply", "divide", "matmul")]
    if any(step.halves or step.name == "matmul" for step in products):
        raise NoFix("compute the frequencies in float32 too, with autocast switched off")
    if not any(step.ends for step in steps):
        raise NoFix("keep what follows in float32 until the values are small again")
    if name == "arange":
        dtype = Arguments(draft, site).require(None, "dtype").value
        draft.replace(dtype, torch_spelling.spell(draft, site, "torch.float32"))
    elif len(Arguments(draft, site).all) > 1:
        raise NoFix("give it `torch.float32` for the dtype")
    else:
        draft.replace(site, torch_loops.receiver(site), ".float()")
    casting.lift(draft, site)
    draft.unsafe(numerics.IN_FLOAT32)


@mends("PRC210", frameworks=TORCH)
def cast_to_partner(finding: Finding[Unexpected], draft: Draft) -> None:
    use = finding.subject
    if not use.written:
        raise NoFix("the tensor is not written here; cast it where it is made")
    if use.wanted == "int32":
        draft.wrap(use.site, "", ".long()")
        draft.unsafe("it drops the fractions")
        return
    _inputs.only_repairs(draft, use.site, use.site, use.spelt)
    if use.spelt:
        casting.cast(draft, use.site, use.spelt)
    elif use.wanted == "float32":
        casting.cast_up(draft, use.site)
    else:
        raise NoFix("cast it to the dtype of the other tensor, which no variable here holds")
    if use.wanted != "float32":
        draft.unsafe("it rounds a float32 tensor, whose values may not fit")


@mends("PRC211", "PRC212", frameworks=TORCH)
def compute_in_float32(finding: Finding[Refused], draft: Draft) -> None:
    use = finding.subject
    if not use.operands:
        raise NoFix("what it is given is not written here; make that float32")
    _inputs.only_repairs(draft, use.site, *use.operands)
    for operand in use.operands:
        while syntax.called_name(operand.node) in ("cpu", "detach"):
            operand = torch_loops.receiver(operand)
        casting.cast_up(draft, operand)
    if use.spelt:
        casting.cast(draft, use.site, use.spelt)
    if use.cpu_only or (
        use.dtype == "float16" and use.function.startswith(("torch.fft.", "torch.stft"))
    ):
        draft.unsafe("where a GPU ran this in half precision, it now uses float32")


@mends("PRC214", frameworks=TORCH)
def hold_at_lowest(finding: Finding[MasksAdded], draft: Draft) -> None:
    site, spelt = finding.site, finding.subject.spelt
    if isinstance(site.node, ast.AugAssign) or not spelt:
        raise NoFix("clamp the sum at the dtype's lowest number")
    limits = torch_spelling.spell(draft, site, "torch.finfo")
    draft.wrap(site, "", f".clamp(min={limits}({spelt}).min)")
    draft.unsafe("what was -inf is now the lowest number")


@mends("PRC218", frameworks=TORCH)
def take_logits(finding: Finding[events.Banned], draft: Draft) -> None:
    site, arguments = finding.site, Arguments(draft, finding.site)
    given = arguments.require(0, "input").value
    if syntax.called_name(given.node) != "sigmoid" or not finding.subject.plain:
        raise NoFix("remove the sigmoid before it, and change the loss to the one for logits")
    inner = syntax.argument(given.node, 0)
    draft.replace(given, given.at(inner) if inner else torch_loops.receiver(given))
    function = "torch.nn.functional.binary_cross_entropy_with_logits"
    draft.replace(site.at(arguments.node.func), torch_spelling.spell(draft, site, function))
    draft.unsafe("the loss is now computed from the logits")


@mends("PRC219", frameworks=TORCH)
def decorate(finding: Finding[events.BackwardClash], draft: Draft) -> None:
    cls, device = finding.subject.site, finding.subject.policy.name.split()[0]
    methods = {n.name: n for n in vars(cls.node)["body"] if isinstance(n, ast.FunctionDef)}
    if not {"forward", "backward"} <= methods.keys():
        raise NoFix("decorate them in the class that defines them")
    is_new = torch_spelling.may_have(draft, (2, 4)) or device == "cpu"
    for name, word, guess in (
        ("forward", "fwd", guesses.FORWARD_DECORATOR),
        ("backward", "bwd", guesses.BACKWARD_DECORATOR),
    ):
        if not any(map(guess.fits_part_of, methods[name].decorator_list)):
            path = f"torch.amp.custom_{word}" if is_new else f"torch.cuda.amp.custom_{word}"
            given = style.quoted(cls.module, f'(device_type="{device}")') if is_new else ""
            draft.add(
                Decorate(cls.at(methods[name]), torch_spelling.spell(draft, cls, path) + given)
            )
    if is_new:
        torch_spelling.require(draft, (2, 4), "torch.amp.custom_fwd")
    draft.unsafe(f"it follows only the autocast of the device `{device}`")
