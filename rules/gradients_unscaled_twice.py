from collections.abc import Iterator

from precision_lint import frameworks
from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts

_MESSAGES = {
    "again": "these gradients are already unscaled, so the updates become far too small",
    "raises": "these gradients are already unscaled, so this raises",
    "repeated": "this can run again before the scaler is updated, and then raises",
    "never": "these gradients come from a loss that was not scaled",
    "by hand": "these gradients were unscaled by hand, and Keras 3 unscales them again",
}


@rule("PRC304", "gradients-unscaled-twice", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[object]]:
    """Gradients are divided by the loss scale more often than the loss was multiplied by it.

    They end up 32768 times too small, and the model hardly moves. On Keras 3, `apply_gradients`
    is one of the divisions.

    In PyTorch, a second `unscale_` before the next `update` raises, as it does for each part of an
    accumulated batch.

    Bad in Keras:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, weights))
        optimizer.apply_gradients(zip(optimizer.get_unscaled_gradients(gradients), weights))

    Good:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, weights))
        optimizer.apply_gradients(zip(gradients, weights))

    Bad in PyTorch:
        optimizer, scaler = torch.optim.SGD(weights), torch.amp.GradScaler("cuda")
        scaler.unscale_(optimizer)
        scaler.unscale_(optimizer)

    Good:
        optimizer, scaler = torch.optim.SGD(weights), torch.amp.GradScaler("cuda")
        scaler.unscale_(optimizer)

    Fix: Unsafe: it removes the extra call, or on Keras 3 scales the gradients back before they
    are applied. None if the loss was never scaled.
    """
    for fault in frameworks.of(facts).training(facts).unscaled_twice():
        yield fault.finding(_MESSAGES[fault.variant])
