from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.facts import Facts
from precision_lint.interpreter.values import possible
from precision_lint.tensors.scaling import Call


@rule("PRC306", "optimizer-wrapped-twice")
def check(facts: Facts) -> Iterator[Finding[Call]]:
    """An optimizer that already scales the loss is wrapped again.

    Keras 2 raises. Keras 3 accepts it and unscales twice. After `compile` under `mixed_float16`,
    `model.optimizer` is already wrapped.

    Bad:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())
        optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer)

    Good:
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD())

    Fix: It removes an outer wrapper that has no settings of its own: safe on Keras 2, where it
    could only raise, and unsafe on Keras 3.
    """
    for call in facts.events(events.WrapperMade):
        inner = [item for item, condition in call.scalers if possible(call.condition, condition)]
        wrapped = [item for item in inner if isinstance(item, Optimizer) and item.scaling != "none"]
        if wrapped and len(wrapped) == len(inner):
            because = [(o.made.site, "it gets its scale here") for o in wrapped if o.made]
            message = "this optimizer already scales the loss, and must not be wrapped again"
            yield Finding(call.site, message, "wrap it only once", call, because)
