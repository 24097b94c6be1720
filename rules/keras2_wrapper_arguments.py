from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, symbols
from precision_lint.interpreter.facts import Facts
from precision_lint.interpreter.values import Const


@rule("PRC124", "keras2-wrapper-arguments", targets=("keras3",))
def check(facts: Facts) -> Iterator[Finding[None]]:
    """Keras 3's `LossScaleOptimizer` is always dynamic, and reads its arguments differently.

    `dynamic=` raises and `initial_scale=None` fails in training. A scale passed by position is
    taken as the start of a dynamic one, in silence.

    Bad:
        optimizer = keras.mixed_precision.LossScaleOptimizer(
            keras.optimizers.SGD(), dynamic=False, initial_scale=128
        )

    Good:
        optimizer = keras.optimizers.SGD(loss_scale_factor=128)
        model.compile(optimizer, "mse", auto_scale_loss=False)

    Fix: Safe: a fixed scale gets a small subclass of the wrapper. Unsafe if the model is saved
    whole, and for a scale passed by position, which may be meant as a dynamic start.
    """
    advice = "a fixed scale needs a subclass, or the optimizer's `loss_scale_factor`"
    for call in facts.events(events.WrapperMade):
        symbol = symbols.of(call.api)
        if symbol is None or symbol.is_stale("keras3") or "loss_scale" in call.args.keywords:
            continue
        if isinstance(call, events.OwnWrapperMade):
            continue
        second = call.args.get(1)
        optional = [call.args.get(None, name) for name in ("initial_scale", "dynamic_growth_steps")]
        if call.legacy_arguments:
            message = "Keras 3 takes this as the start of a dynamic scale, not as the scale"
            yield Finding(
                call.site, message, f"write `initial_scale=` if that is meant; {advice}", None
            )
        elif "dynamic" in call.args.keywords or (second and isinstance(second.literal(), bool)):
            yield Finding(call.site, "Keras 3's wrapper has no `dynamic` argument", advice, None)
        elif any(value and Const(None) in value.live for value in optional):
            message = "`None` does not stand for the default on Keras 3"
            yield Finding(call.site, message, "leave the argument out", None)
