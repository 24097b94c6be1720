from collections.abc import Iterator

from precision_lint import frameworks
from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts

_EFFECTS = {
    "divided": "and they are divided by the scale all the same",
    "unprotected": "and the wrapped optimizer cannot protect them",
    "late": "so small ones are already zero when they are multiplied by the scale",
}


@rule("PRC302", "loss-not-scaled", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[object]]:
    """The optimizer is wrapped for loss scaling, but the loss is never scaled.

    On Keras 2, small gradients underflow as if there were no wrapper. On Keras 3 the wrapper
    still divides, so every gradient is 32768 times too small. That includes an overridden
    `train_step`, whose optimizer `compile` wraps unasked.

    PyTorch's scaler divides too, or raises if it has never scaled anything.

    Bad in Keras:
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

    Bad in PyTorch:
        scaler = torch.amp.GradScaler("cuda")
        loss.backward()
        scaler.step(optimizer)
        scaler.update()

    Good:
        scaler = torch.amp.GradScaler("cuda")
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    Fix: Unsafe: it inserts the missing calls, which changes the updates.
    """
    for fault in frameworks.of(facts).training(facts).loss_not_scaled():
        effect = _EFFECTS[fault.variant]
        yield fault.finding(f"the loss is not scaled for these gradients, {effect}")
