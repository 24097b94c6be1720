from collections.abc import Iterator

from precision_lint import frameworks
from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts

_MESSAGES = {
    "scaled": "these gradients still carry the loss scale, so the updates are far too large",
    "unchecked": "this step bypasses the scaler, with gradients that may have overflowed",
}


@rule("PRC303", "gradients-not-unscaled", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[object]]:
    """Scaled gradients reach an optimizer that does not unscale them.

    Every update is then too large by the loss scale. SGD diverges, and Adam hides it. On Keras 2
    no optimizer unscales by itself. On Keras 3 only the one that scaled the loss does.

    In PyTorch, `optimizer.step()` bypasses the scaler. After `unscale_` it is right only until an
    overflow, which makes the weights infinite.

    Bad in Keras:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = tape.gradient(scaled_loss, weights)
        optimizer.apply_gradients(zip(gradients, weights))

    Good:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, weights))
        optimizer.apply_gradients(zip(gradients, weights))

    Bad in PyTorch:
        scaler = torch.amp.GradScaler("cuda")
        scaler.scale(loss).backward()
        optimizer.step()

    Good:
        scaler = torch.amp.GradScaler("cuda")
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    Fix: Unsafe on Keras 2: it inserts the missing call, which changes the updates.
    In PyTorch it is unsafe too, and the step goes through the scaler.
    """
    for fault in frameworks.of(facts).training(facts).not_unscaled():
        yield fault.finding(_MESSAGES[fault.variant])
