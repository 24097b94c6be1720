from collections.abc import Iterator, Sequence

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events
from precision_lint.interpreter.facts import Facts, by_site
from precision_lint.tensors.scaling import Call, GradientsUnscaled, LossScaled


@rule("PRC120", "removed-scaling-method", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding[Sequence[Call]]]:
    """Keras 3 has no `get_scaled_loss` or `get_unscaled_gradients`.

    The first is now `scale_loss`. The second has no successor, because `apply_gradients`
    unscales. Just deleting it hands scaled gradients to any clipping, norm or logging in between.

    Bad:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.get_scaled_loss(loss_of(model))
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, weights))
        optimizer.apply_gradients(zip(gradients, weights))

    Good:
        with tf.GradientTape() as tape:
            scaled_loss = optimizer.scale_loss(loss_of(model))
        gradients = tape.gradient(scaled_loss, weights)
        optimizer.apply_gradients(zip(gradients, weights))

    Fix: Safe. If anything uses the gradients in between, helpers unscale them first and scale
    them again for `apply_gradients`. A wrapper whose scale a `tf.function` reads is built first.
    None if code that was not analysed applies the gradients.
    """
    for site, scaled in by_site(facts.events(LossScaled)).items():
        if scaled[0].method == "get_scaled_loss":
            yield Finding(site, "Keras 3 has no `get_scaled_loss`", "use `scale_loss`", scaled)
    for site, unscaled in by_site(facts.events(GradientsUnscaled)).items():
        advice = "`apply_gradients` now unscales, so it must be given scaled gradients"
        yield Finding(site, "Keras 3 has no `get_unscaled_gradients`", advice, unscaled)
    for site, tests in by_site(facts.events(events.MethodTest)).items():
        yield Finding(site, "this test is always false on Keras 3", "test for the wrapper", tests)
