"""The codemods for dtype faults that are the same in every framework, but for its syntax."""

import ast

from precision_lint.editing import inputs
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.tensors import taints
from precision_lint.tensors.dtypes import HALF, INTEGERS, is_autocast
from precision_lint.tensors.observations import MasksAdded, Refused, Unexpected, Unrepresentable
from precision_lint.workspace import syntax

ON_PURPOSE = "it rounds what was cast up on purpose"
IN_FLOAT32 = "this arithmetic is now done in float32"


@fixes("PRC202")
def smaller_mask(finding: Finding[Unrepresentable], draft: Draft) -> None:
    use, site = finding.subject, finding.site
    match use.operation.parent:
        case ast.BinOp(op=ast.Sub(), right=taken) | ast.AugAssign(op=ast.Sub(), value=taken):
            subtracted = taken is use.operation.node
        case _:
            subtracted = False
    if use.name in ("divide", "subtract") or not (use.number < 0 or subtracted):
        raise NoFix("it is not a mask; do this arithmetic in float32")
    limit = "-1e4" if use.number < 0 else "1e4"
    if syntax.is_literal(getattr(site.node, "operand", site.node)):
        draft.replace(site, limit)
    elif syntax.dotted(site.node) and use.name != "cast":
        draft.wrap(site, "max(" if use.number < 0 else "min(", f", {limit})")
    else:
        raise NoFix("change the constant where it is written")
    draft.unsafe(f"the mask is now {limit} in every dtype")


@fixes("PRC213")
def float32_norm(finding: Finding[None], draft: Draft) -> None:
    if not taints.steps_from(draft.facts, finding.site):
        raise NoFix("cast up where this arithmetic begins, and cast its result back")
    ends = draft.syntax.lift(finding.site)
    draft.unsafe(IN_FLOAT32 if ends else f"{IN_FLOAT32}, and so is its result")


@fixes("PRC214")
def hold_at_lowest(finding: Finding[MasksAdded], draft: Draft) -> None:
    site, dtype = finding.site, finding.subject.dtype_expr
    if isinstance(site.node, ast.AugAssign) or not dtype:
        raise NoFix("take the maximum of the sum and the dtype's lowest number")
    draft.syntax.clamp_at_lowest(site, dtype)
    draft.unsafe("what was -inf is now the lowest number")


@fixes("PRC203")
def keep_epsilon(finding: Finding[Unrepresentable], draft: Draft) -> None:
    """Under autocast a float32 result does no harm, so it need not be cast back."""
    use = finding.subject
    steps = taints.steps_from(draft.facts, use.start)
    if not any(step.ends or is_autocast(use.policy) for step in steps):
        raise NoFix("it is used in another function; compute that in float32, or use 1e-4")
    draft.syntax.lift(use.start)
    draft.unsafe(IN_FLOAT32)


@fixes("PRC210")
def cast_to_declared(finding: Finding[Unexpected], draft: Draft) -> None:
    use = finding.subject
    if not use.written:
        raise NoFix("the tensor is not written here; cast it where it is made")
    if not use.dtype_expr and use.wanted in HALF:
        raise NoFix("cast it to the dtype of the activations, which no variable here holds")
    if use.wanted in INTEGERS and use.got.dtype not in INTEGERS:
        draft.unsafe("it drops the fractions")
    if use.got.float32 and use.got.float32.how == "upcast":
        draft.unsafe(ON_PURPOSE)
    elif use.got.float32 and use.got.range:
        draft.unsafe("its values may not fit")
    inputs.only_repairs(draft, use.site, use.dtype_expr)
    if use.dtype_expr:
        draft.syntax.cast(use.site, use.dtype_expr)
    else:
        draft.syntax.cast_to(use.site, use.wanted)


@fixes("PRC211", "PRC212")
def compute_in_float32(finding: Finding[Refused], draft: Draft) -> None:
    use = finding.subject
    if not use.operands:
        raise NoFix("what it is given is not written here; make that float32")
    inputs.only_repairs(draft, use.site, *use.operands, strict=True)
    for operand in use.operands:
        draft.syntax.cast_up(operand, use.function)
    if use.gives == "same" and use.dtype_expr:
        draft.syntax.cast(use.site, use.dtype_expr, use.function)
    elif use.dtype == "bfloat16" and not use.gives:
        inputs.keeps_float16(draft, use.site)
    if use.cpu_only or use.by_length:
        draft.unsafe("where a GPU ran this in half precision, it now uses float32")
