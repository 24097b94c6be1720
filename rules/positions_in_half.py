from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.dtypes import EXACT_INTEGERS
from precision_lint.tensors.observations import RoundedPositions
from precision_lint.tensors.taints import steps_from


@rule("PRC207", "positions-in-half", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """Positions or a counter are held in a half dtype.

    bfloat16 counts exactly only to 256, and float16 to 2048. Past that, neighbouring positions
    get the same code, and a timestep of 999 is 1000. An angle that is computed in a half dtype
    loses its fraction long before that.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")

        class Positions(keras.layers.Layer):
            def call(self, x):
                return tf.sin(tf.cast(tf.range(tf.shape(x)[1]), x.dtype))

    Good:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")

        class Positions(keras.layers.Layer):
            def call(self, x):
                return tf.cast(tf.sin(tf.cast(tf.range(tf.shape(x)[1]), tf.float32)), x.dtype)

    Bad in PyTorch:
        codes = torch.arange(4096).to(torch.bfloat16).sin()

    Good:
        codes = torch.arange(4096).float().sin().to(torch.bfloat16)

    Fix: Unsafe, since the numbers change: they are made in float32, and their sine or cosine is
    cast back. None if they go elsewhere, or meet frequencies in half precision.
    """
    for rounded in facts.observed(RoundedPositions):
        limit = EXACT_INTEGERS[rounded.dtype]
        message = f"{rounded.dtype} counts only to {limit}, under {rounded.policy}"
        message += ", so later positions merge"
        if not rounded.too_many:
            if not any(step.name in ("sin", "cos") for step in steps_from(facts, rounded.site)):
                continue
            message = f"angles are computed from this in {rounded.dtype}, under {rounded.policy}"
        advice = "keep positions in float32, and cast what is computed from them"
        yield Finding(rounded.site, message, advice, None, set_at([rounded.policy]))
