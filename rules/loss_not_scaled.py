from collections.abc import Iterator

from precision_lint.engine.registry import BOTH, rule
from precision_lint.frameworks.findings import Finding
from precision_lint.frameworks.keras import queries, training
from precision_lint.frameworks.torch import protocol
from precision_lint.interpreter.facts import Facts


@rule("PRC302", "loss-not-scaled", targets=BOTH)
def check(facts: Facts) -> Iterator[Finding[object]]:
    """The optimizer is wrapped for loss scaling, but the loss is never scaled.

    On Keras 2, small gradients underflow as if there were no wrapper. On Keras 3 the wrapper
    still divides, so every gradient is 32768 times too small. That includes an overridden
    `train_step`, whose optimizer `compile` wraps unasked.

    PyTorch's scaler divides too, or raises if it has never scaled anything.

    Bad:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.Adam())
        with tf.GradientTape() as tape:
            loss = loss_of(model)
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

    Good:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.Adam())
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, weights))
        optimizer.apply_gradients(zip(gradients, weights))

    Fix: Unsafe: it inserts the missing calls, which changes the updates.
    """
    yield from _in_torch(facts)
    for apply, step in training.never_scaled(facts):
        keras3 = apply.site.module.target == "keras3"
        policies = [p for p, _ in queries.live_policies(apply.policy, step.condition)]
        needless = all(p.compute_dtype == "bfloat16" for p in policies) and not keras3
        assumed = step.optimizer is not None and step.optimizer.assumed
        if step.flow.taken is not None and not assumed and not step.flow.manual and not needless:
            effect = "divides them by the scale all the same" if keras3 else "cannot protect them"
            method = "scale_loss" if keras3 else "get_scaled_loss"
            yield Finding(
                step.flow.taken.site,
                f"the loss is not scaled for these gradients, and the wrapped optimizer {effect}",
                f"pass the loss through `optimizer.{method}` inside the tape",
                (apply, step),
                [(apply.site, "they are applied here"), *training.wrapped_at(step)],
                unless="PRC122" if keras3 and training.predates_keras3(facts, apply) else None,
            )
    for apply, step in training.scaled_too_late(facts):
        assert step.flow.taken is not None
        yield Finding(
            step.flow.taken.site,
            "the loss is not scaled for these gradients, so small ones are already zero when they "
            "are multiplied by the scale",
            "pass the loss through `optimizer.scale_loss` inside the tape",
            (apply, step),
            [(apply.site, "they are applied here"), *training.wrapped_at(step)],
        )


def _in_torch(facts: Facts) -> Iterator[Finding[object]]:
    for backward, use in protocol.unscaled_backwards(facts):
        yield Finding(
            backward.site,
            "the loss is not scaled for these gradients, and the scaler divides them all the same",
            "call `backward` on `scaler.scale(loss)`",
            use,
            [(use.site, "they are divided here")],
        )
