from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC506", "raises-in-half-precision", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """The script raises an error in half precision, and not in float32.

    Code after the model often expects float32's accuracy, as NumPy does when it checks that
    probabilities sum to 1. When a script raises an error that names no dtype, it is run again in
    float32. If that run gets past the same line, half precision is the cause.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(50)])
        for logits in model(tf.random.normal((32, 4))):
            np.random.choice(50, p=np.float32(tf.nn.softmax(logits)))

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(50, dtype="float32")])
        for logits in model(tf.random.normal((32, 4))):
            np.random.choice(50, p=np.float32(tf.nn.softmax(logits)))

    Bad in PyTorch:
        with torch.autocast("cpu", dtype=torch.float16):
            batch = torch.nn.Linear(4, 50)(torch.randn(32, 4))
        for logits in batch.detach():
            torch.testing.assert_close(logits.softmax(-1).float().sum(), torch.tensor(1.0))

    Good:
        with torch.autocast("cpu", dtype=torch.float16):
            batch = torch.nn.Linear(4, 50)(torch.randn(32, 4))
        for logits in batch.detach():
            torch.testing.assert_close(logits.float().softmax(-1).sum(), torch.tensor(1.0))

    Fix: `diagnose --fix` moves a Keras model's last layer to float32. It keeps the change only if
    another run no longer raises.
    """
    return iter(())  # `diagnose` reports it.
