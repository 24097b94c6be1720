"""Keeps masks, epsilons, norms, positions and ids within what their dtype can hold."""

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.tensors import taints
from precision_lint.tensors.observations import Unrepresentable
from precision_lint.workspace import syntax

from .. import dtypes
from ..dtypes import IN_FLOAT32


@fixes("PRC203")
def keep_epsilon(finding: Finding[Unrepresentable], draft: Draft) -> None:
    use = finding.subject
    if use.name != "l2_normalize" or any(s.ends for s in taints.steps_from(draft.facts, use.start)):
        dtypes.keep_epsilon(finding, draft)
        return
    x = Arguments(draft, use.operation).require(0, "x").value
    dtype = f"{x.text}.dtype" if style.is_simple(x.node) else use.dtype_expr
    if not dtype:
        raise NoFix("assign what it normalises to a variable, and run again")
    draft.syntax.cast_up(x)
    draft.syntax.cast(use.operation, dtype)
    draft.unsafe(IN_FLOAT32)


@fixes("PRC207")
def float32_positions(finding: Finding[None], draft: Draft) -> None:
    site, steps = finding.site, taints.steps_from(draft.facts, finding.site)
    if not any(step.name in ("sin", "cos") for step in steps):
        raise NoFix("compute the angles in float32, and cast only their sine and cosine back")
    if rounded := next(
        (s for s in steps if s.halves and s.name in ("multiply", "divide", "matmul")), None
    ):
        raise NoFix("compute the frequencies in float32 too", (rounded.site, "they come in here"))
    position = 1 if syntax.called_name(site.node) == "cast" else None
    dtype = Arguments(draft, site).require(position, "dtype").value
    draft.replace(dtype, draft.syntax.dtype(site, "float32"))
    draft.syntax.lift(site)
    draft.unsafe(IN_FLOAT32)


@fixes("PRC217")
def integer_input(finding: Finding[None], draft: Draft) -> None:
    site = finding.site
    if syntax.called_name(site.node) != "Input" or Arguments(draft, site).find(None, "dtype"):
        raise NoFix("look the ids up before they are cast")
    Arguments(draft, site).append(style.quoted(site.module, 'dtype="int32"'))
    draft.unsafe("the input is now int32 for all its uses")
