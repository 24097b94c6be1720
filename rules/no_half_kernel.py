from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import Refused


@rule("PRC211", "no-half-kernel", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[Refused]]:
    """A function that has no half-precision version gets half precision.

    Most of linear algebra, Fourier transforms and many special functions raise on every device.
    So do `scipy.ndimage`, `numpy.linalg`, OpenCV and the TFLite converter.

    In PyTorch, NumPy takes no bfloat16, and CUDA transforms float16 only if each length is a power
    of two.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Volume(keras.layers.Layer):
            def call(self, x):
                return tf.linalg.det(x)

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Volume(keras.layers.Layer):
            def call(self, x):
                return tf.cast(tf.linalg.det(tf.cast(x, tf.float32)), x.dtype)

    Bad in PyTorch:
        with torch.autocast("cuda"):
            inverse = torch.linalg.inv(q @ k)

    Good:
        with torch.autocast("cuda"):
            inverse = torch.linalg.inv((q @ k).float())

    Fix: Safe, since it could only raise: the arguments are cast to float32, and the result is cast
    back. Unsafe for other libraries, some versions of which take half precision, and for
    TFLite, which is given a float32 copy of the model.
    """
    refused = (
        use
        for use in facts.observed(Refused)
        if not use.cpu_only and not (use.by_length and use.policy.project_wide)
    )
    for use in {use.site: use for use in refused}.values():
        advice = "cast its arguments to float32, and the result back"
        if use.function.startswith("tf.lite."):
            advice = "copy the weights into a float32 model, and convert that"
        verb = "takes only lengths that are powers of two" if use.by_length else "does not work"
        message = f"`{use.function}` {verb} in {use.dtype}, under {use.policy}"
        yield Finding(use.site, message, advice, use, set_at([use.policy]))
