"""Repairs the faults of dtype in PyTorch code."""

import ast

from precision_lint.editing import inputs, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Decorate
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.torch import events, guesses, loop_edits, spelling
from precision_lint.tensors import taints
from precision_lint.tensors.dtypes import HALF
from precision_lint.tensors.observations import Promotion, Unexpected, Unrepresentable
from precision_lint.training.events import Region
from precision_lint.workspace import syntax

from .. import dtypes


@fixes("PRC202")
def lowest_of_dtype(finding: Finding[Unrepresentable], draft: Draft) -> None:
    use, site = finding.subject, finding.site
    call = use.operation
    fills = (syntax.called_name(call.node) or "").startswith("masked_fill")
    if not fills or not use.dtype_expr or use.number > 0 or site.statement is not call.statement:
        dtypes.smaller_mask(finding, draft)
        return
    filled = loop_edits.receiver(call)
    dtype = (
        f"{filled.text}.dtype"
        if syntax.dotted(filled.node) and filled.text != "torch"
        else use.dtype_expr
    )
    draft.replace(site, f"{draft.syntax.spell(site, 'torch.finfo')}({dtype}).min")
    draft.unsafe("the mask is now the lowest number in every dtype")


@fixes("PRC203")
def normalize_in_float32(finding: Finding[Unrepresentable], draft: Draft) -> None:
    call = finding.subject.operation
    if finding.subject.name != "normalize":
        dtypes.keep_epsilon(finding, draft)
        return
    given = Arguments(draft, call).require(0, "input").value
    if not syntax.dotted(given.node):
        raise NoFix("give the tensor a name, and run again")
    promote, float32 = (
        draft.syntax.spell(call, f"torch.{n}") for n in ("promote_types", "float32")
    )
    draft.syntax.cast(given, f"{promote}({given.text}.dtype, {float32})")
    draft.syntax.cast(call, f"{given.text}.dtype")
    draft.unsafe(dtypes.IN_FLOAT32)


@fixes("PRC204")
def follow_activations(finding: Finding[Promotion | None], draft: Draft) -> None:
    """float32 stays as it is, and float64 would have promoted the operand anyway."""
    found = finding.subject
    if found is None:
        raise NoFix("other uses of the parameter may rely on float32")
    if not found.fits:
        raise NoFix("its values need float32; cast the result to the activations' dtype instead")
    if not found.dtype_expr:
        raise NoFix("cast it to the dtype of the activations, which no variable here holds")
    draft.syntax.cast(found.operand, found.dtype_expr)
    draft.unsafe("it rounds the tensor, under autocast too")


@fixes("PRC207")
def float32_positions(finding: Finding[None], draft: Draft) -> None:
    site, steps = finding.site, taints.steps_from(draft.facts, finding.site)
    name = syntax.called_name(site.node)
    if name not in ("to", "type", "type_as", "half", "bfloat16", "arange"):
        raise NoFix("compute this from float32 tensors, with autocast switched off")
    products = [step for step in steps if step.name in ("multiply", "divide", "matmul")]
    if any(step.halves or step.name == "matmul" for step in products):
        raise NoFix("compute the frequencies in float32 too, with autocast switched off")
    if not any(step.ends for step in steps):
        raise NoFix("compute the angles in float32, and cast only their sine and cosine back")
    if name == "arange":
        dtype = Arguments(draft, site).require(None, "dtype").value
        draft.replace(dtype, draft.syntax.spell(site, "torch.float32"))
    elif len(Arguments(draft, site).all) > 1:
        raise NoFix("give it `torch.float32` for the dtype")
    else:
        draft.replace(site, loop_edits.receiver(site), ".float()")
    draft.syntax.lift(site)
    draft.unsafe(dtypes.IN_FLOAT32)


@fixes("PRC210")
def cast_to_partner(finding: Finding[Unexpected], draft: Draft) -> None:
    """PyTorch takes more pairs of dtypes than Keras does, so the tensor's own may matter too."""
    use = finding.subject
    dtypes.cast_to_declared(finding, draft)
    inputs.only_repairs(draft, use.site, use.site, use.dtype_expr, strict=True)
    if use.wanted in HALF:
        draft.unsafe("it rounds a float32 tensor, whose values may not fit")


@fixes("PRC218")
def take_logits(finding: Finding[events.Banned], draft: Draft) -> None:
    site, arguments = finding.site, Arguments(draft, finding.site)
    given = arguments.require(0, "input").value
    if syntax.called_name(given.node) != "sigmoid" or not finding.subject.plain:
        raise NoFix("remove the sigmoid before it, and change the loss to the one for logits")
    inner = syntax.argument(given.node, 0)
    draft.replace(given, given.at(inner) if inner else loop_edits.receiver(given))
    function = "torch.nn.functional.binary_cross_entropy_with_logits"
    draft.replace(site.at(arguments.node.func), draft.syntax.spell(site, function))
    draft.unsafe("the loss is now computed from the logits")


@fixes("PRC219")
def decorate(finding: Finding[events.BackwardClash], draft: Draft) -> None:
    cls, region = finding.subject.site, Region.named(finding.subject.policy)
    device = region.device if region else "cuda"
    methods = {n.name: n for n in cls.node_as(ast.ClassDef).body if isinstance(n, ast.FunctionDef)}
    if not {"forward", "backward"} <= methods.keys():
        raise NoFix("decorate them in the class that defines them")
    is_new = spelling.may_have(draft, (2, 4)) or device == "cpu"
    for name, word, guess in (
        ("forward", "fwd", guesses.FORWARD_DECORATOR),
        ("backward", "bwd", guesses.BACKWARD_DECORATOR),
    ):
        if not any(map(guess.fits_part_of, methods[name].decorator_list)):
            path = f"torch.amp.custom_{word}" if is_new else f"torch.cuda.amp.custom_{word}"
            given = style.quoted(cls.module, f'(device_type="{device}")') if is_new else ""
            draft.add(Decorate(cls.at(methods[name]), draft.syntax.spell(cls, path) + given))
    if is_new:
        spelling.require(draft, (2, 4), "torch.amp.custom_fwd")
    draft.unsafe(f"it follows only the autocast of the device `{device}`")
