from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts
from precision_lint.analysis.values import NONE
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import outputs, queries


@rule("PRC205", "half-precision-regression")
def check(facts: Facts) -> Iterator[Finding]:
    """A regression model has no float32 layer at its end.

    A prediction of 1001.3 comes out as 1001.5 in float16 and as 1000 in bfloat16, and 70000 is
    infinite in float16. On Keras 2 the squared error overflows from an error of 256.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("adam", "mse")

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        model.compile("adam", "mse")

    Fix: Safe: `dtype="float32"` keeps every name and checkpoint. Unsafe if the same call also
    makes hidden layers.
    """
    for call in facts.calls("compile"):
        if not call.live or not outputs.is_regression_loss(call.args.get(1, "loss") or NONE):
            continue
        for layer, policy in outputs.last_layers(facts, call):
            yield Finding(
                layer.site,
                f"this regression output is {policy.compute_dtype} under {queries.under(policy)}",
                'give it `dtype="float32"`',
                layer,
                [(call.site, "the regression loss is chosen here"), *queries.set_at([policy])],
            )
