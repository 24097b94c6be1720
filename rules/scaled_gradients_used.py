from collections.abc import Iterator

from precision_lint import frameworks
from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC307", "scaled-gradients-used", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[object]]:
    """Gradients are clipped or measured while they are still scaled.

    The threshold is then compared with values 32768 times too large, and what is left is
    divided by the scale again. Gradients that no optimizer applies are not reported.

    In PyTorch, `scaler.unscale_(optimizer)` must come first.

    Bad in Keras:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients, _ = tf.clip_by_global_norm(tape.gradient(scaled_loss, weights), 1.0)
        optimizer.apply_gradients(zip(optimizer.get_unscaled_gradients(gradients), weights))

    Good:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, weights))
        gradients, _ = tf.clip_by_global_norm(gradients, 1.0)
        optimizer.apply_gradients(zip(gradients, weights))

    Bad in PyTorch:
        scaler = torch.amp.GradScaler("cuda")
        scaler.scale(loss).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        scaler.step(optimizer)
        scaler.update()

    Good:
        scaler = torch.amp.GradScaler("cuda")
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        scaler.step(optimizer)
        scaler.update()

    Fix: Unsafe: the gradients are unscaled first, which changes the updates.
    """
    for fault in frameworks.of(facts).training(facts).used_while_scaled():
        verb = fault.variant
        message = f"these gradients are {verb} while still multiplied by the loss scale"
        yield fault.finding(f"{message}, so they seem far too large")
