from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Call, Facts
from precision_lint.analysis.objects import Mapping
from precision_lint.analysis.values import Condition, Const
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import queries, symbols


@rule("PRC407", "policy-with-graph-rewrite")
def check(facts: Facts) -> Iterator[Finding]:
    """A mixed policy and the graph rewrite are both switched on.

    Each is a whole way to do mixed precision. Keras 2 raises for the pair, and with Keras 3 or
    `auto_mixed_precision` the rewrite silently overrides the layers that were kept in float32.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        tf.config.optimizer.set_experimental_options({"auto_mixed_precision": True})

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

    Fix: None.
    """
    for call in facts.calls(symbols.ENABLE_REWRITE, "set_experimental_options"):
        later = call.episode.calls(symbols.DISABLE_REWRITE)
        if any(other.order > call.order for other in later):
            continue
        for condition in _switched_on(call):
            for policy in queries.policies_with(call, condition):
                if policy.is_mixed and policy.set_by is not None:
                    yield Finding(
                        call.site,
                        f"the graph rewrite can be on together with {queries.under(policy)}",
                        "keep the policy, and drop the rewrite",
                        because=queries.set_at([policy]),
                    )


def _switched_on(call: Call) -> list[Condition]:
    if call.name == symbols.ENABLE_REWRITE:
        return [call.condition]
    options = call.args.first("options").only(Mapping)
    value = options.cells.get(Const("auto_mixed_precision")) if options else None
    return [condition for flag, condition in value.cases(Const) if flag.value] if value else []
