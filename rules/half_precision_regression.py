from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import events, vocabulary
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.tensor import Producer


@rule("PRC205", "half-precision-regression")
def check(facts: Facts) -> Iterator[Finding[Producer]]:
    """A regression model has no float32 layer at its end.

    A prediction of 1001.3 comes out as 1001.5 in float16 and as 1000 in bfloat16, and 70000 is
    infinite in float16. On Keras 2 the squared error overflows from an error of 256.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("adam", "mse")

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(1, dtype="float32")])
        model.compile("adam", "mse")

    Fix: Safe: `dtype="float32"` keeps every name and checkpoint. Unsafe unless all that uses the
    output is known to take float32, and if the same call also makes hidden layers.
    """
    for output in facts.observed(events.RegressionOutput):
        layer, policy = output.producer, output.policy
        if layer.activation in ("linear", "relu", "softplus", "exponential"):
            yield Finding(
                layer.site,
                f"this regression output is {vocabulary.compute_dtype(policy.name)} under {policy}"
                ", so it keeps only two or three digits",
                'give it `dtype="float32"`',
                layer,
                [(output.site, "the regression loss is chosen here"), *set_at([policy])],
            )
