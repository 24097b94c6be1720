from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras.objects import Tape
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import GradientsTaken
from precision_lint.tensors.tensor import scalings_of


@rule("PRC305", "loss-scaled-outside-tape")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """The loss is scaled after its tape has stopped recording.

    The tape never saw the scaled loss, so every gradient is `None`.

    Bad:
        with tf.GradientTape() as tape:
            loss = loss_of(model)
        scaled_loss = optimizer.get_scaled_loss(loss)
        gradients = tape.gradient(scaled_loss, weights)

    Good:
        with tf.GradientTape() as tape:
            loss = loss_of(model)
            scaled_loss = optimizer.get_scaled_loss(loss)
        gradients = tape.gradient(scaled_loss, weights)

    Fix: Safe, since no step could be taken: a statement right after the block moves into it.
    """
    for taken in facts.events(GradientsTaken):
        for flow in scalings_of(taken.tensors) if taken.receiver.only(Tape) else ():
            scaled = flow.scaled
            if scaled is not None and not scaled.recorded and scaled.live:
                yield Finding(
                    scaled.site,
                    "the tape does not record this scaling, so the gradients will be `None`",
                    "move it inside the `with` block",
                    None,
                    [(taken.site, "the gradients are taken here")],
                )
