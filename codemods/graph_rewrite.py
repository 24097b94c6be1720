"""Spells out the two things that enabling the graph rewrite did."""

from precision_lint.editing import spelling, style
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.frameworks.findings import Finding, NoFix
from precision_lint.frameworks.keras import events, queries, symbols
from precision_lint.frameworks.keras.legacy import Use

from ._names import respell
from .loss_scale_optimizer import convert


@mends("PRC112")
def graph_rewrite(finding: Finding[Use | None], draft: Draft) -> None:
    use = finding.subject
    if use is not None and use.symbol.kind == symbols.DISABLE_REWRITE:
        respell(draft, use)
        return
    if use is not None and use.role != "call":
        raise NoFix("call it directly where it is used, and run again")
    site = finding.site if use is None else use.site.at(use.site.parent)
    calls = draft.facts.at(site, events.RewriteEnabled)
    families = set().union(*map(queries.optimizer_families, calls))
    keras3 = site.module.target == "keras3"
    if use is not None and families <= ({"v1"} if keras3 else {"v1", "legacy"}):
        respell(draft, use)
        return
    if keras3:
        raise NoFix(
            "Keras 3 has no graph rewrite; set the policy `mixed_float16` before the model is "
            "built, and keep its output in float32"
        )
    if "v1" in families:
        raise NoFix("both Keras and `tf.compat.v1` optimizers arrive here; handle them apart")
    if "unknown" in families:
        draft.unsafe("it assumes that the optimizer is a Keras one, not from `tf.compat.v1.train`")
    switch = spelling.tensorflow(draft, site, "config.optimizer.set_experimental_options")
    draft.before(site, style.quoted(site.module, f'{switch}({{"auto_mixed_precision": True}})'))
    convert(draft, site, calls, spelling.keras(draft, site, "mixed_precision.LossScaleOptimizer"))
