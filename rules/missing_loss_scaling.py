from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Call, Facts, by_site
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import gradients, queries, training
from precision_lint.keras.objects import Tape


@rule("PRC301", "missing-loss-scaling")
def check(facts: Facts) -> Iterator[Finding]:
    """A float16 training loop has no loss scaling.

    Only `compile` adds it unasked. Without it, gradients below 3e-8 are zero, and nothing
    raises. bfloat16 needs none.

    Bad:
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

    Fix: Unsafe: it wraps the optimizer and scales the loss, which changes the updates.
    """
    scaling = [visits[0] for visits in by_site(facts.calls(*gradients.SCALE_METHODS)).values()]
    for apply in facts.calls(gradients.APPLY):
        steps = training.steps(apply)
        plain = all(s.optimizer and not s.scales and not s.flow.manual for s in steps)
        provides = any(
            _same(call, apply) and call.site.scope is apply.site.scope for call in scaling
        )
        for step in steps if plain and not provides else ():
            policy = training.float16_policy(apply, step)
            if not policy or not step.flow.taken or _all_float32(step.flow.taken):
                continue
            if step.untouched_by_scale and not _turned_off(apply):
                yield Finding(
                    step.flow.taken.site,
                    f"there is no loss scaling under {queries.under(policy)}",
                    "wrap the optimizer in `LossScaleOptimizer`, and scale the loss in the tape",
                    (apply, step),
                    [(apply.site, "they are applied here"), *queries.set_at([policy])],
                )


def _same(scale: Call, apply: Call) -> bool:
    """Whether a step scales its loss on some other path, as under an `isinstance` test."""
    optimizer = apply.site.text.partition(".apply")[0]
    return scale.name == "get_scaled_loss" and scale.site.text.startswith(f"{optimizer}.")


def _all_float32(taken: Call) -> bool:
    """Whether the gradients come from a tape under which no layer ran, as a temperature's do."""
    tape = taken.receiver.only(Tape)
    return tape is not None and not tape.saw_half


def _turned_off(apply: Call) -> bool:
    """Whether the program asked `compile` not to scale this optimizer."""
    return any(
        set(call.result.items) & set(apply.receiver.items)
        for call in apply.episode.calls("compile")
    )
