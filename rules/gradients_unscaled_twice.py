from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.frameworks.findings import Finding
from precision_lint.frameworks.keras import training
from precision_lint.frameworks.keras.training import Step
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import GradientsApplied

_AGAIN = "these gradients were unscaled by hand, and Keras 3 unscales them again"


@rule("PRC304", "gradients-unscaled-twice")
def check(facts: Facts) -> Iterator[Finding[tuple[GradientsApplied, Step]]]:
    """Gradients are divided by the loss scale more often than the loss was multiplied by it.

    They end up 32768 times too small, and the model hardly moves. On Keras 3, `apply_gradients`
    is one of the divisions.

    Bad:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, weights))
        optimizer.apply_gradients(zip(optimizer.get_unscaled_gradients(gradients), weights))

    Good:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, weights))
        optimizer.apply_gradients(zip(gradients, weights))

    Fix: Unsafe: it removes the extra call, or on Keras 3 scales the gradients back before they
    are applied. None if the loss was never scaled.
    """
    for apply in facts.events(GradientsApplied):
        steps = training.steps(apply)
        some_scaled = any(step.flow.scaled for step in steps)
        for step in steps:
            flow = step.flow
            if flow.manual or flow.taken is None:
                continue
            if flow.unscaled is not None and flow.power < 0 and (flow.scaled or not some_scaled):
                fault = (
                    "are already unscaled"
                    if flow.scaled
                    else "come from a loss that was not scaled"
                )
                advice = "remove this call" if flow.scaled else "differentiate the scaled loss"
                because = [(flow.taken.site, "they are taken here")]
                yield Finding(
                    flow.unscaled.site, f"these gradients {fault}", advice, (apply, step), because
                )
            elif _unscaled_by_hand(apply, step) and all(s.flow.power < 1 for s in steps):
                yield Finding(apply.site, _AGAIN, "pass scaled gradients", (apply, step))
    for apply, step in training.scaled_and_back(facts):
        if apply.site.module.target == "keras3":
            ported = "PRC122" if training.written_for_keras2(apply) else None
            yield Finding(apply.site, _AGAIN, "pass scaled gradients", (apply, step), unless=ported)


def _unscaled_by_hand(apply: GradientsApplied, step: training.Step) -> bool:
    scaled = None if step.flow.unscaled else step.flow.scaled
    return (
        scaled is not None and scaled.method == "scale_loss" and (step.scales or not step.optimizer)
    )
