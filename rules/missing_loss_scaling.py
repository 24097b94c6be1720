import ast
from collections.abc import Iterator

from precision_lint.engine.registry import BOTH, rule
from precision_lint.frameworks.findings import Finding, set_at
from precision_lint.frameworks.keras import events, training
from precision_lint.frameworks.torch import protocol
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import Call, GradientsApplied, LossScaled
from precision_lint.workspace.modules import Site


@rule("PRC301", "missing-loss-scaling", targets=BOTH)
def check(facts: Facts) -> Iterator[Finding[object]]:
    """A float16 training loop has no loss scaling.

    Only `compile` adds it unasked. Without it, gradients below 3e-8 are zero, and nothing
    raises. bfloat16 needs none.

    In PyTorch, a backward pass through a float16 region needs a `GradScaler`.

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

    Fix: Unsafe: it wraps the optimizer and scales the loss, which changes the updates. In PyTorch
    it adds a `GradScaler`, which follows the flag and the dtype of the region.
    """
    yield from _in_torch(facts)
    scaling: dict[ast.AST, set[Site]] = {}
    for call in facts.events(LossScaled):
        if call.method == "get_scaled_loss":
            scaling.setdefault(call.site.scope, set()).add(call.site)
    for apply in facts.events(GradientsApplied):
        steps = training.steps(apply)
        plain = all(s.optimizer and not s.scales and not s.flow.manual for s in steps)
        # A step may scale its loss on some other path, as under an `isinstance` test.
        nearby = scaling.get(apply.site.scope, ())
        provides = any(training.same_receiver(site, apply.site) for site in nearby)
        for step in steps if plain and not provides else ():
            policy = training.float16_policy(apply, step)
            if not policy or not step.flow.taken or not step.flow.taken.saw_half:
                continue
            if step.untouched_by_scale and not _turned_off(apply):
                yield Finding(
                    step.flow.taken.site,
                    f"there is no loss scaling under {policy.origin}",
                    "wrap the optimizer in `LossScaleOptimizer`, and scale the loss in the tape",
                    (apply, step),
                    [(apply.site, "they are applied here"), *set_at([policy.origin])],
                )


def _turned_off(apply: Call) -> bool:
    """Whether the program asked `compile` not to scale this optimizer."""
    return any(
        set(call.result.items) & set(apply.receiver.items)
        for call in apply.run.history(events.Compiled)
    )


def _in_torch(facts: Facts) -> Iterator[Finding[object]]:
    for found in protocol.unprotected(facts):
        policy = found.work.region.policy
        yield Finding(
            found.backward.site,
            f"there is no loss scaling under {policy}",
            "take the loss and the step through a `torch.amp.GradScaler`, or use bfloat16",
            found,
            set_at([policy]),
        )
