from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import queries
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.facts import Facts


@rule("PRC127", "wrapper-check", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding[None]]:
    """`isinstance(optimizer, LossScaleOptimizer)` is false for a fixed scale on Keras 3.

    Code that scales the loss only under this test then skips that, while `apply_gradients` still
    divides by the factor.

    Bad:
        optimizer = keras.optimizers.SGD(loss_scale_factor=128)
        if isinstance(optimizer, keras.mixed_precision.LossScaleOptimizer):
            loss = optimizer.scale_loss(loss)

    Good:
        optimizer = keras.optimizers.SGD(loss_scale_factor=128)
        loss = optimizer.scale_loss(loss)

    Fix: Safe. The test also accepts an optimizer with a `loss_scale_factor`.
    """
    for call in queries.wrapper_checks(facts):
        if any(optimizer.scaling == "factor" for optimizer in call.scalers.of(Optimizer)):
            message = "this is false for an optimizer with a fixed scale, which still unscales"
            yield Finding(
                call.site, message, "`scale_loss` works on any optimizer, without a test", None
            )
