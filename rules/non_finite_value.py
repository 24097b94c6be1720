from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC501", "non-finite-value", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """An operation gives inf or NaN, and that reaches a loss, an output or the weights.

    The finding names the first such operation, forwards or backwards, with the values that went
    in. An overflow counts too if something is divided by it, since that gives a silent 0. A mask
    of -inf, or a NaN that `where` drops, does no harm and is not reported.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")
        keras.layers.Dense(1, kernel_initializer="ones")(tf.fill((1, 100), 1000.0))

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        keras.layers.Dense(1, kernel_initializer="ones", dtype="float32")(tf.fill((1, 100), 1000.0))

    Bad in PyTorch:
        layer = torch.nn.Linear(100, 1)
        torch.nn.init.ones_(layer.weight)
        with torch.autocast("cpu", dtype=torch.float16):
            layer(torch.full((1, 100), 1000.0))

    Good:
        layer = torch.nn.Linear(100, 1)
        torch.nn.init.ones_(layer.weight)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            layer(torch.full((1, 100), 1000.0))

    Fix: `diagnose --fix` moves the operation or its layer to float32, and what follows it if the
    fault moves on. It keeps the change only if another run shows the fault gone.
    """
    return iter(())  # `diagnose` reports it.
