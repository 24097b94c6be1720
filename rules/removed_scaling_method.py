from __future__ import annotations

from collections.abc import Iterator

from precision_lint.analysis.facts import Facts, by_site
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import gradients


@rule("PRC120", "removed-scaling-method", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding]:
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
    them again for `apply_gradients`. None if they are applied out of sight.
    """
    for site, calls in by_site(facts.calls("get_scaled_loss")).items():
        yield Finding(site, "Keras 3 has no `get_scaled_loss`", "use `scale_loss`", calls)
    for site, calls in by_site(facts.calls(gradients.UNSCALE)).items():
        advice = "`apply_gradients` now unscales, so it must be given scaled gradients"
        yield Finding(site, "Keras 3 has no `get_unscaled_gradients`", advice, calls)
    for site, calls in by_site(facts.calls("hasattr")).items():
        yield Finding(site, "this test is always false on Keras 3", "test for `scale_loss`", calls)
