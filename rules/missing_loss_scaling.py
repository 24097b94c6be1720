from collections.abc import Iterator

from precision_lint import frameworks
from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC301", "missing-loss-scaling", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[object]]:
    """A float16 training loop has no loss scaling.

    Only `compile` adds it unasked. Without it, gradients below 3e-8 are zero, and nothing
    raises. bfloat16 needs none.

    In PyTorch, a backward pass through a float16 region needs a `GradScaler`.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")
        optimizer = keras.optimizers.Adam()
        with tf.GradientTape() as tape:
            loss = loss_of(model)
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.Adam())
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, weights))
        optimizer.apply_gradients(zip(gradients, weights))

    Bad in PyTorch:
        with torch.autocast("cuda"):
            loss = model(x)
        loss.backward()
        optimizer.step()

    Good:
        scaler = torch.amp.GradScaler("cuda")
        with torch.autocast("cuda"):
            loss = model(x)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    Fix: Unsafe: it wraps the optimizer and scales the loss, which changes the updates. In PyTorch
    it adds a `GradScaler`, which follows the flag and the dtype of the region.
    """
    for fault in frameworks.of(facts).training(facts).without_scaler():
        message = f"there is no loss scaling under {fault.policy}, so small gradients become zero"
        yield fault.finding(message)
