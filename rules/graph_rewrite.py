from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, legacy, queries, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts

_ADVICE = {
    "keras2": "switch on `auto_mixed_precision` and wrap the optimizer, or set a policy instead",
    "keras3": "set the policy `mixed_float16` instead",
}


@rule("PRC112", "graph-rewrite")
def check(facts: Facts) -> Iterator[Finding[Use | None]]:
    """`enable_mixed_precision_graph_rewrite` no longer takes a Keras optimizer.

    It is left only in `tf.compat.v1`, for that API's optimizers and, on Keras 2, the `legacy`
    ones. It did two things: it switched the rewrite on, and it wrapped the optimizer.

    Bad:
        optimizer = tf.train.experimental.enable_mixed_precision_graph_rewrite(
            keras.optimizers.SGD()
        )

    Good:
        tf.config.optimizer.set_experimental_options({"auto_mixed_precision": True})
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())

    Fix: Safe, or unsafe if the kind of optimizer is not known. On Keras 3 it sets the policy
    `mixed_float16` before the model is built, which computes in other dtypes and so is unsafe.
    None there if the model is built by a caller.
    """
    stale = set()
    for use in legacy.uses(facts, symbols.ENABLE_REWRITE, symbols.DISABLE_REWRITE):
        if use.role != "holder":
            stale.add(use.site.parent)
            yield use.finding(_ADVICE[use.site.module.target])
    for call in facts.events(events.RewriteEnabled):
        if call.site.node not in stale and "keras" in queries.optimizer_families(call):
            advice = _ADVICE[call.site.module.target]
            yield Finding(
                call.site, "the graph rewrite does not accept this optimizer", advice, None
            )
