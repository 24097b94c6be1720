"""Casts a tensor to the dtype that its use needs."""

from __future__ import annotations

from precision_lint.analysis.modules import Site
from precision_lint.editing import spelling, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding, NoFix
from precision_lint.keras import numerics


@mends("PRC204")
def follow_activations(finding: Finding, draft: Draft) -> None:
    clashes: list[numerics.Clash] = finding.subject
    for clash in clashes:
        operation = clash.operation
        if clash.source.how == "upcast":
            raise NoFix("it was cast up on purpose; cast the other side up, or this one back")
        if clash.traits.extreme or clash.traits.counts_to:
            raise NoFix("its values may not fit in half precision; cast the activations up instead")
        node, other = operation.operands[clash.operand][0], operation.operands[clash.other][0]
        if node is None or node is getattr(operation.site.node, "target", None):
            raise NoFix("create it with the activations' dtype")
        site = operation.site.at(node)
        if other is not None and style.is_simple(other):
            dtype = f"{site.module.source(other)}.dtype"
        elif operation.in_layer and _is_in_method(site):
            dtype = "self.compute_dtype"
        else:
            raise NoFix("assign the activations to a variable, and run again")
        if operation.promotes:
            draft.unsafe("the result is half precision, where it was promoted to float32")
        ops = clash.source.function.startswith(("keras.ops", "keras.random")) or operation.promotes
        cast = (
            spelling.keras(draft, site, "ops.cast")
            if ops
            else spelling.tensorflow(draft, site, "cast")
        )
        draft.wrap(site, f"{cast}(", f", {dtype})")


def _is_in_method(site: Site) -> bool:
    return (
        getattr(site.scope, "name", None) == "call" and site.at(site.scope).text.count("(self") > 0
    )


@mends("PRC208")
def float32_loss(finding: Finding, draft: Draft) -> None:
    site = finding.site
    loss = Arguments(draft, site).require(0, "loss").value
    cast = spelling.tensorflow(draft, site, "cast")
    draft.wrap(loss, f"{cast}(", style.quoted(site.module, ', "float32")'))
    draft.unsafe("steps whose scaled loss overflowed are now taken")
