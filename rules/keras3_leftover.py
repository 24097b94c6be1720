from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, queries, vocabulary
from precision_lint.frameworks.keras.objects import Optimizer, Policy
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import OptimizerCall


@rule("PRC129", "keras3-leftover", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding[OptimizerCall]]:
    """A statement that sets up mixed precision holds something else that Keras 3 lacks.

    Only precision code is migrated, but a statement should not look finished when it is not.
    `optimizers.legacy` and `tf.compat.v1.train` optimizers do not work, some arguments of
    `compile` are gone, and its third position is now `loss_weights`.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        model.compile("sgd", "mse", ["mae"])

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        model.compile("sgd", "mse", metrics=["mae"])

    Fix: Safe for metrics passed by position, and for an argument that was renamed or did nothing.
    Unsafe for a `legacy` optimizer, which gives way to the current one. Otherwise none.
    """
    calls: list[OptimizerCall] = [*facts.events(events.WrapperMade)]
    for call in facts.events(events.Compiled):
        governed = any(p.is_half or p.scale for p in call.policies.of(Policy))
        if governed or any(o.scaling != "none" for o in call.scalers.of(Optimizer)):
            calls.append(call)
    for each in calls:
        gone = [name for name in vocabulary.KERAS2_COMPILE_ONLY if name in each.args.keywords]
        if isinstance(each, events.Compiled) and each.third_is_metrics:
            message = "Keras 3 reads the third argument of `compile` as `loss_weights`"
            yield Finding(each.site, message, "pass `metrics=` by name", each)
        elif gone:
            yield Finding(each.site, f"Keras 3's `compile` has no `{gone[0]}`", "remove it", each)
        elif queries.optimizer_families(each) & {"legacy", "v1"}:
            message = "Keras 3 cannot use a `legacy` or `tf.compat.v1` optimizer"
            made = [optimizer.made for optimizer in each.scalers.of(Optimizer)]
            old = [c.site for c in made if c is not None and queries.family(c) != "keras"]
            yield Finding(
                each.site,
                f"{message}, such as the one made at {old[0]}",
                "choose its counterpart in `keras.optimizers`",
                each,
                [(site, "the optimizer is made here") for site in old],
            )
