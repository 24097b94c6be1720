from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import events, queries
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.facts import Facts


@rule("PRC126", "fixed-scale-overridden", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding[None]]:
    """`compile` wraps an optimizer that already has a `loss_scale_factor`.

    Under `mixed_float16` it does so unless given `auto_scale_loss=False`. Current Keras then
    discards the factor for a dynamic scale, and Keras 3.3 unscales twice.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        model.compile(keras.optimizers.SGD(loss_scale_factor=128), "mse")

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        model.compile(keras.optimizers.SGD(loss_scale_factor=128), "mse", auto_scale_loss=False)

    Fix: Unsafe: the scale changes from dynamic to the fixed one that was asked for.
    """
    for call in facts.events(events.Compiled):
        if "auto_scale_loss" in call.args.keywords or call.args.more:
            continue
        for optimizer, condition in call.scalers.cases(Optimizer):
            for policy, _ in queries.live_policies(call.policies, call.condition, condition):
                if optimizer.scaling == "factor" and policy.name == "mixed_float16":
                    yield Finding(
                        call.site,
                        "`compile` replaces the `loss_scale_factor` by a dynamic scale",
                        "pass `auto_scale_loss=False`",
                        None,
                        set_at([policy.origin]),
                    )
