"""Casts a tensor to the dtype that its use needs."""

import ast

from precision_lint.editing import spelling, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.frameworks.findings import Finding, NoFix
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.tensors.observations import Mismatch
from precision_lint.workspace.modules import Site

_NUMPY_BEHAVIOR = frozenset({"experimental_enable_numpy_behavior", "enable_numpy_behavior"})


@mends("PRC204")
def follow_activations(finding: Finding[list[Mismatch]], draft: Draft) -> None:
    clashes = finding.subject
    for clash in clashes:
        if clash.source.how == "upcast":
            raise NoFix("it was cast up on purpose; cast the other side up, or this one back")
        if clash.float32.range and (clash.float32.range.extreme or clash.float32.counts_to):
            raise NoFix("its values may not fit in half precision; cast the activations up instead")
        site, other = clash.operand, clash.other
        if site is None or site.node is getattr(clash.site.node, "target", None):
            raise NoFix("create it with the activations' dtype")
        if other is not None and style.is_simple(other.node):
            dtype = f"{other.text}.dtype"
        elif _is_in_call(site):
            dtype = "self.compute_dtype"
        else:
            raise NoFix("assign the activations to a variable, and run again")
        if clash.promotes or _promotes_as_numpy(draft.facts):
            draft.unsafe("the result is half precision, where it was promoted to float32")
        ops = clash.source.function.startswith(("keras.ops", "keras.random")) or clash.promotes
        cast = (
            spelling.keras(draft, site, "ops.cast")
            if ops
            else spelling.tensorflow(draft, site, "cast")
        )
        draft.wrap(site, f"{cast}(", f", {dtype})")


@remembered
def _promotes_as_numpy(facts: Facts) -> bool:
    """Whether TensorFlow's operators may have been told to promote, where they would raise."""
    workspace = facts.workspace
    loaded = workspace.imported_from(run.module.path for run in facts.runs)
    return any(_NUMPY_BEHAVIOR & workspace.words(path) for path in loaded)


def _is_in_call(site: Site) -> bool:
    method = site.scope
    in_call = isinstance(method, ast.FunctionDef) and method.name == "call"
    return in_call and [given.arg for given in vars(method)["args"].args[:1]] == ["self"]


@mends("PRC208")
def float32_loss(finding: Finding[None], draft: Draft) -> None:
    site = finding.site
    loss = Arguments(draft, site).require(0, "loss").value
    cast = spelling.tensorflow(draft, site, "cast")
    draft.wrap(loss, f"{cast}(", style.quoted(site.module, ', "float32")'))
    draft.unsafe("steps whose scaled loss overflowed are now taken")
