from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, queries
from precision_lint.frameworks.keras.objects import Optimizer, Policy
from precision_lint.interpreter.facts import Facts
from precision_lint.interpreter.values import Unknown
from precision_lint.tensors.scaling import Call


@rule("PRC121", "optimizer-minimize", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding[Call]]:
    """Keras 3 optimizers have no `minimize`, which also scaled the loss.

    Spelling it out without `scale_loss` makes every gradient too small by the loss scale.

    Bad:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        optimizer.minimize(compute_loss, weights)

    Good:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.scale_loss(compute_loss())
        optimizer.apply_gradients(zip(tape.gradient(scaled_loss, weights), weights))

    Fix: Safe, if the call is a statement of its own.
    """
    for call in facts.events(events.Minimized):
        optimizers = call.scalers.of(Optimizer)
        ours = any(optimizer.scaling != "none" for optimizer in optimizers)
        half = any(policy.is_half for policy in call.policy.of(Policy))
        keras = optimizers or any(item.label == "optimizer" for item in call.receiver.of(Unknown))
        if (ours or (half and keras)) and "v1" not in queries.optimizer_families(call):
            advice = "scale the loss with `scale_loss` inside the tape, then call `apply_gradients`"
            yield Finding(call.site, "Keras 3 optimizers have no `minimize`", advice, call)
