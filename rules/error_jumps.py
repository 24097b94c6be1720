from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC504", "error-jumps", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """One layer's output is far from what float32 gives, though those before it were close.

    The usual cause is the difference of two large numbers that are nearly equal. It is reported
    if the relative error is over 10%, and 16 times that of any earlier layer.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")
        centre = keras.layers.Lambda(lambda x: x - tf.reduce_mean(x))
        keras.Sequential([centre])(tf.random.normal((4, 8), 1000, 0.5))

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        centre = keras.layers.Lambda(lambda x: x - tf.reduce_mean(x), dtype="float32")
        keras.Sequential([centre, keras.layers.Dense(2)])(tf.random.normal((4, 8), 1000, 0.5))

    Bad in PyTorch:
        class Centre(torch.nn.Linear):
            def forward(self, x):
                return x.half() - x.half().mean()

        with torch.autocast("cpu", dtype=torch.float16):
            Centre(1, 1)(1000 + torch.randn(4, 8) / 2)

    Good:
        class Centre(torch.nn.Linear):
            def forward(self, x):
                return (x - x.mean()).half()

        with torch.autocast("cpu", dtype=torch.float16):
            Centre(1, 1)(1000 + torch.randn(4, 8) / 2)

    Fix: `diagnose --fix` gives the layer a float32 dtype, and keeps that only if another run shows
    the fault gone.
    """
    return iter(())  # `diagnose` reports it.
