from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, queries
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import Call


@rule("PRC115", "legacy-optimizer-argument")
def check(facts: Facts) -> Iterator[Finding[Call]]:
    """An optimizer in mixed-precision code is given `lr` or `decay`.

    From TensorFlow 2.11, `SGD(lr=0.5)` trains at the default rate of 0.01 and `decay` raises.
    Keras 3 does the reverse: `lr` raises and `decay` is ignored. This includes a class that is
    chosen by name, a call of `super().__init__`, and a config for `optimizers.get`.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        optimizer = keras.optimizers.SGD(lr=0.5)

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        optimizer = keras.optimizers.SGD(learning_rate=0.5)

    Fix: Safe. `decay` becomes the equal `InverseTimeDecay` schedule, which is unsafe if the
    program may also read or set the learning rate. Renaming `lr` is unsafe for code that may be
    running on TensorFlow 2.11 to 2.15 or on tf-keras, which ignore it.
    """
    for call in facts.events(events.OptimizerMade):
        old = [name for name in ("lr", "decay") if name in call.args.keywords]
        if old and queries.family(call) == "keras" and queries.sets_up_precision(facts, call):
            names = " and ".join(f"`{name}`" for name in old)
            message = f"current optimizers ignore or reject {names}"
            yield Finding(
                call.site, message, "pass a number or a schedule as `learning_rate`", call
            )
