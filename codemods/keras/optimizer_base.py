"""Keeps a project's own optimizer on the base class that it was written for."""

from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import helpers, legacy, spelling, symbols
from precision_lint.frameworks.keras.helpers import Helper
from precision_lint.tensors.scaling import Call
from precision_lint.workspace import syntax

LEGACY = Helper(
    "legacy_optimizers",
    """
    legacy_optimizers = getattr($keras.optimizers, "legacy", $keras.optimizers)
    """,
)
"""`legacy` is new in TensorFlow 2.9, and the target begins at 2.4."""


@mends("PRC130")
def legacy_base(finding: Finding[Call], draft: Draft) -> None:
    site = finding.site
    call = finding.subject
    assert call.api is not None
    base, name = call.api, call.api.name.rpartition(".")[2]
    if site.module.target == "keras3":
        raise NoFix("Keras 3 has no legacy optimizers; port the class to `build` and `update_step`")
    workspace = draft.facts.workspace
    for path in sorted(workspace.imported_from({call.run.module.path})):
        names = workspace.words(path) & {"Optimizer", name}
        module = workspace.module(path) if names else site.module
        found = [
            n
            for word in names
            for n in (*module.attributes.get(word, ()), *module.names.get(word, ()))
        ]
        old = [node for node in found if "legacy" not in syntax.dotted(node)]
        if any(legacy.enclosing_check(module.sites[node]) for node in old):
            draft.unsafe(f"the `isinstance` in {path.name} may have to accept the legacy class too")
            break
    root = symbols.keras_root(base.path) or spelling.TF_KERAS
    home = helpers.use(draft, site, LEGACY._replace(root=root))
    draft.replace(site, f"{home}.{name}")
