from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import HeldAtLowest, MasksAdded


@rule("PRC214", "masks-overflow", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[MasksAdded]]:
    """Two masks at the lowest float16 number are added, which gives -inf.

    A row that both masks cover is then NaN after the softmax.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Masked(keras.layers.Layer):
            def call(self, x, rows, columns):
                low = x.dtype.min
                return x + tf.cast(rows, x.dtype) * low + tf.cast(columns, x.dtype) * low

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Masked(keras.layers.Layer):
            def call(self, x, rows, columns):
                return tf.where(rows | columns, x.dtype.min, x)

    Bad in PyTorch:
        def mask(rows, columns):
            rows, low = rows.half(), torch.finfo(torch.float16).min
            return rows * low + columns.half() * low

    Good:
        def mask(rows, columns):
            return (rows | columns).half() * torch.finfo(torch.float16).min

    Fix: Unsafe, since the numbers change: the sum is held at the lowest number.
    """
    held = {place for use in facts.observed(HeldAtLowest) for place in use.operands}
    for use in {use.site: use for use in facts.observed(MasksAdded)}.values():
        if use.site not in held:
            message = f"two masks at the lowest float16 add up to -inf, under {use.policy}"
            advice = "combine the masks first, and apply the result once"
            yield Finding(use.site, message, advice, use, set_at([use.policy]))
