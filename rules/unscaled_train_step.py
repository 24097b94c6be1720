from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import training
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import GradientsApplied


@rule("PRC122", "unscaled-train-step", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding[GradientsApplied]]:
    """A `train_step` or loop from Keras 2 never scales its loss, but its optimizer is wrapped.

    On Keras 2 that did no harm. On Keras 3 the wrapper, which `compile` adds unasked under
    `mixed_float16`, divides every gradient by the scale, so the model hardly moves.

    Bad:
        tf.keras.mixed_precision.experimental.set_policy("mixed_float16")

        class Trainer(keras.Model):
            def train_step(self, data):
                with tf.GradientTape() as tape:
                    loss = self.loss_of(data)
                gradients = tape.gradient(loss, self.weights)
                self.optimizer.apply_gradients(zip(gradients, self.weights))

    Good:
        tf.keras.mixed_precision.set_global_policy("mixed_float16")

        class Trainer(keras.Model):
            def train_step(self, data):
                with tf.GradientTape() as tape:
                    loss = self.optimizer.scale_loss(self.loss_of(data))
                gradients = tape.gradient(loss, self.weights)
                self.optimizer.apply_gradients(zip(gradients, self.weights))

    Fix: Safe. It multiplies the gradients by the scale that the optimizer will divide by, which
    keeps every update as it was on Keras 2. Scaling the loss, as above, also prevents underflow.
    Unsafe if the code may already run on Keras 3, or if the optimizer may not be the wrapper.
    Code cannot be running there if it raises on Keras 3, or if its requirements rule that out.
    """
    for apply, step in training.never_scaled(facts):
        ported = training.written_for_keras2(apply)
        assumed = step.optimizer is not None and step.optimizer.assumed
        is_certain = not (step.flow.manual or assumed)
        if step.flow.taken is not None and (ported or is_certain):
            is_a_fault = is_certain and not training.predates_keras3(facts, apply)
            yield Finding(
                apply.site,
                "Keras 3 divides these gradients by the loss scale, which they never had",
                "pass the loss through `optimizer.scale_loss` inside the tape",
                apply,
                [(step.flow.taken.site, "the loss is not scaled here"), *training.wrapped_at(step)],
                unless="PRC302" if is_a_fault else None,
            )
    for apply, step in training.scaled_and_back(facts):
        if training.written_for_keras2(apply):
            yield Finding(
                apply.site,
                "these gradients were unscaled by hand, and Keras 3 unscales them again",
                "pass scaled gradients",
                apply,
                training.wrapped_at(step),
            )
    for apply, made in training.unseen_wrappers(facts):
        if training.written_for_keras2(apply):
            yield Finding(
                apply.site,
                f"if this is the wrapper of {made.site}, Keras 3 divides these gradients by a "
                "loss scale that they never had",
                "pass the loss through `optimizer.scale_loss` inside the tape",
                apply,
                [(made.site, "no other step uses this wrapper")],
            )
