from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC505", "layers-stay-float32")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A loaded model computes in float32 under a mixed policy, so it is no faster.

    A saved model keeps the policy that it was built with. A model that has half-precision layers
    too is taken to have chosen its float32 ones.

    Bad:
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(8)]).save("backbone.keras")
        keras.mixed_precision.set_global_policy("mixed_float16")
        backbone = keras.models.load_model("backbone.keras")
        backbone(tf.ones((1, 4)))

    Good:
        keras.Sequential([keras.Input((4,)), keras.layers.Dense(8)]).save("backbone.keras")
        keras.mixed_precision.set_global_policy("mixed_float16")
        backbone = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8)])
        backbone.load_weights("backbone.keras")
        backbone(tf.ones((1, 4)))

    Fix: None, since it takes the code that builds the model.
    """
    return iter(())  # `diagnose` reports it.
