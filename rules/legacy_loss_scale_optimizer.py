from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, legacy, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.facts import Facts


@rule("PRC103", "legacy-loss-scale-optimizer")
def check(facts: Facts) -> Iterator[Finding[Use | None]]:
    """`experimental.LossScaleOptimizer` and its `loss_scale` argument were removed in 2.9.

    The stable wrapper is dynamic unless told otherwise, so a dropped number changes the scale at
    every step. Keras 3 has no fixed wrapper, so a fixed scale needs a subclass there.

    Bad:
        optimizer = tf.keras.mixed_precision.experimental.LossScaleOptimizer(
            keras.optimizers.SGD(), loss_scale=128
        )

    Good:
        optimizer = tf.keras.mixed_precision.LossScaleOptimizer(
            keras.optimizers.SGD(), dynamic=False, initial_scale=128
        )

    Fix: Safe. A scale that is known only at run time goes through a small helper. None for a
    `multiplier` other than 2 or a custom `LossScale`. On Keras 3 it is unsafe if only outside code
    uses the optimizer, or if a model with a fixed scale is saved whole.
    """
    advice = "use `mixed_precision.LossScaleOptimizer`, and keep the loss scale"
    for use in legacy.uses(facts, symbols.WRAPPER):
        if use.role not in ("holder", "base") and not legacy.is_merely_detached(facts, use):
            yield use.finding(advice)
    for call in facts.events(events.WrapperMade):
        positional = call.site.module.target == "keras3" and "loss_scale" not in call.args.keywords
        symbol = symbols.of(call.api)
        renamed = symbol and not symbol.is_stale(call.site.module.target)
        if renamed and call.legacy_arguments and not positional:
            yield Finding(
                call.site, "the stable `LossScaleOptimizer` takes no `loss_scale`", advice, None
            )
