"""Spells out the two things that enabling the graph rewrite did, or sets a policy instead."""

import ast
from collections.abc import Sequence

from precision_lint.editing import style
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import events, queries, spelling, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

from ._names import respell
from .loss_scale_optimizer import convert

_TOO_LATE = (
    "Keras 3 has no graph rewrite, and the model exists by now; set the policy `mixed_float16` "
    "before it is built, and keep its output in float32"
)


@fixes("PRC112")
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
    if "v1" in families:
        raise NoFix("both Keras and `tf.compat.v1` optimizers arrive here; handle them apart")
    if "unknown" in families:
        draft.unsafe("it assumes that the optimizer is a Keras one, not from `tf.compat.v1.train`")
    if keras3:
        _set_policy(draft, site, calls)
    else:
        switch = spelling.tensorflow(draft, site, "config.optimizer.set_experimental_options")
        draft.before(site, style.quoted(site.module, f'{switch}({{"auto_mixed_precision": True}})'))
    convert(draft, site, calls, spelling.keras(draft, site, "mixed_precision.LossScaleOptimizer"))


def _set_policy(draft: Draft, site: Site, calls: Sequence[events.RewriteEnabled]) -> None:
    """The rewrite reached models that existed already, and a policy does not."""
    draft.unsafe(
        "a policy picks other operations for float16 than the rewrite did, also on a CPU, and "
        "makes the model's output float16"
    )
    earlier = [
        layer
        for call in calls
        for layer in call.run.history(events.LayerMade)
        if layer.order < call.order
    ]
    place, test = (site, "") if not earlier else _before_the_layers(site, earlier)
    setter = spelling.keras(draft, place, "mixed_precision.set_global_policy")
    lines = [f"if {test}:"] if test else []
    lines.append(style.quoted(site.module, f'{"    " * len(lines)}{setter}("mixed_float16")'))
    draft.before(place, *lines)


def _before_the_layers(site: Site, layers: Sequence[events.LayerMade]) -> tuple[Site, str]:
    """The first statement of the function at which the conditions of the call can be tested."""
    scope, body = site.scope, vars(site.scope)["body"]
    inside = isinstance(scope, ast.Module) or all(site.at(scope) in e.stack for e in layers)
    if not inside or not isinstance(body, list):
        raise NoFix(_TOO_LATE)
    tests, inner = [], site.statement
    for outer in site.at(inner).ancestors():
        if isinstance(outer, ast.If) and scope in site.at(outer).ancestors():
            if not style.is_pure(outer.test):
                raise NoFix(_TOO_LATE)
            tests.append(outer.test if inner in outer.body else ast.UnaryOp(ast.Not(), outer.test))
        inner = outer if isinstance(outer, ast.stmt) else inner
    needed = {node.id for test in tests for node in ast.walk(test) if isinstance(node, ast.Name)}
    targets = [target for name in needed for target in variables.lookup(site, name).targets]
    ready = [target.position[0] for target in targets if target.scope is scope]
    ready += [n.lineno for n in body if isinstance(n, ast.Import | ast.ImportFrom)]
    after = max((line for line in ready if line < site.position[0]), default=0)
    place = next(
        node
        for node in body
        if node.lineno > after
        and syntax.calls_in(node)
        and not isinstance(node, syntax.DEFINITIONS)
    )
    own = [
        e.site.position[0] for e in layers if e.site.module is site.module and e.site.scope is scope
    ]
    if place.lineno > min([*own, site.position[0]]):
        raise NoFix(_TOO_LATE)
    joined = ast.BoolOp(ast.And(), tests[::-1])
    text = ast.unparse(joined if tests[1:] else tests[0]) if tests else ""
    quote = style.quote(site.module.text)
    return site.at(place), text if '"' in text else text.replace("'", quote)
