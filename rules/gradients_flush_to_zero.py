from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC503", "gradients-flush-to-zero", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """Gradients are too small for float16, so a layer learns much less than in float32.

    It is reported if a kernel's gradient at the first step is over 30% away from that of the same
    step in float32, and 99% of the gradients in its layer are below 6e-5.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(1, dtype="float32")])
        model.compile("adam", "mse", loss_weights=[1e-14])
        model.fit(tf.ones((8, 4)), tf.ones((8, 1)))

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(4), keras.layers.Dense(1, dtype="float32")])
        model.compile("adam", "mse", loss_weights=[1e-3])
        model.fit(tf.ones((8, 4)), tf.ones((8, 1)))

    Bad in PyTorch:
        model = torch.nn.Linear(4, 4)
        with torch.autocast("cpu", dtype=torch.float16):
            loss = model(torch.ones(8, 4)).float().mean() * 1e-9
        loss.backward()
        torch.optim.SGD(model.parameters()).step()

    Good:
        model = torch.nn.Linear(4, 4)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = model(torch.ones(8, 4)).float().mean() * 1e-9
        loss.backward()
        torch.optim.SGD(model.parameters()).step()

    Fix: Where the linter can add the missing loss scaling, `diagnose --fix` tries that.
    """
    return iter(())  # `diagnose` reports it.
