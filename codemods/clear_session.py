"""Keeps the policy across `clear_session()`, as Keras 2 did."""

from precision_lint.editing import spelling
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.frameworks.findings import Finding
from precision_lint.frameworks.keras import symbols
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.tensors.scaling import Call


@mends("PRC123")
def restore_policy(finding: Finding[Policy], draft: Draft) -> None:
    site, setter = finding.site, finding.subject.set_by
    if setter is None or not _ran_on_keras2(draft, setter):
        draft.unsafe("it assumes that the code was written for Keras 2, where the policy stayed")
    name = draft.fresh_name(site, "dtype_policy")
    draft.before(site, f"{name} = {spelling.keras(draft, site, 'mixed_precision.global_policy')}()")
    draft.after(site, f"{spelling.keras(draft, site, 'mixed_precision.set_global_policy')}({name})")


def _ran_on_keras2(draft: Draft, setter: Call) -> bool:
    """The legacy API proves it. So does `tf.keras`, in a program with nothing of Keras 3."""
    symbol, workspace = symbols.of(setter.api), draft.facts.workspace
    if symbol is None or not symbol.targets or symbol.detached:
        return symbol is not None
    proofs = (workspace.outline(p).proof for p in workspace.imported_from([setter.run.module.path]))
    newer = symbol.root == "keras" or symbol.targets == {"keras3"}
    return not newer and not any(proof and proof.target == "keras3" for proof in proofs)
