from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts
from precision_lint.analysis.objects import Seq
from precision_lint.analysis.values import Const, Value
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import queries, symbols, vocabulary
from precision_lint.keras.objects import Optimizer, Policy


@rule("PRC129", "keras3-leftover", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding]:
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

    Fix: Safe for metrics passed by position. Otherwise none.
    """
    for call in facts.calls("compile", symbols.WRAPPER):
        governed = any(p.is_half or p.scale for p in call.policies.of(Policy))
        scaling = any(optimizer.scaling != "none" for optimizer in call.scalers.of(Optimizer))
        if call.name == "compile" and not governed and not scaling:
            continue
        gone = [name for name in vocabulary.KERAS2_COMPILE_ONLY if name in call.args.keywords]
        if call.name == "compile" and _holds_metrics(call.args.get(2)):
            message = "Keras 3 reads the third argument of `compile` as `loss_weights`"
            yield Finding(call.site, message, "pass `metrics=` by name", "positions")
        elif gone:
            yield Finding(call.site, f"Keras 3's `compile` has no `{gone[0]}`", "remove it")
        elif queries.optimizer_families(call) & {"legacy", "v1"}:
            message = "Keras 3 cannot use a `legacy` or `tf.compat.v1` optimizer"
            made = [optimizer.made for optimizer in call.scalers.of(Optimizer)]
            old = [c.site for c in made if c is not None and queries.family(c) != "keras"]
            yield Finding(
                call.site,
                f"{message}, such as the one made at {old[0]}",
                "choose its counterpart in `keras.optimizers`",
                because=[(site, "the optimizer is made here") for site in old],
            )


def _holds_metrics(value: Value | None) -> bool:
    listed = value.only(Seq) if value else None
    elements = listed.element().items if listed and listed.exactly() else []
    return any(not isinstance(e, Const) or isinstance(e.value, str) for e in elements)
