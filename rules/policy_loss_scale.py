from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, legacy
from precision_lint.interpreter.facts import Facts, by_site


@rule("PRC104", "policy-loss-scale")
def check(facts: Facts) -> Iterator[Finding[list[events.PolicyMade]]]:
    """A policy no longer holds a loss scale: it has to move to the optimizer.

    `compile` used to take the scale from the policy that was in force when the model was
    constructed, unless the optimizer was already wrapped. Deleting the argument raises nothing:
    under `mixed_float16` the scale turns dynamic, even if it was `None`, and under any other
    policy it is lost.

    Bad:
        policy = tf.keras.mixed_precision.experimental.Policy("mixed_float16", loss_scale=128)
        tf.keras.mixed_precision.set_global_policy(policy)
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        model.compile(keras.optimizers.SGD(), "mse")

    Good:
        tf.keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        optimizer = tf.keras.mixed_precision.LossScaleOptimizer(
            keras.optimizers.SGD(), dynamic=False, initial_scale=128
        )
        model.compile(optimizer, "mse")

    Fix: Safe: the scale goes to every `compile` that it governed, in any file, or is dropped if
    it governed none. If it varies between runs, the policy object carries it to a small helper.
    Unsafe if a model may also be compiled by other code. None if no optimizer is found, or if
    nothing is equivalent.
    """
    for site, calls in by_site(facts.events(events.PolicyMade)).items():
        if any(map(legacy.has_scale, calls)):
            callee = legacy.callee_of(facts, calls[0])
            yield Finding(
                site,
                "a policy no longer takes a `loss_scale`",
                "give the scale to the optimizer of each model that is built under this policy",
                calls,
                holders=callee.holders if callee else frozenset(),
            )
