from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import queries
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.dtypes import INTEGERS
from precision_lint.tensors.observations import Unexpected


@rule("PRC210", "unexpected-dtype", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[Unexpected]]:
    """Something that is declared with one dtype is given a tensor of another.

    A variable, a `TensorArray`, the state of a `while_loop`, the two arms of a `cond`, the result
    of `map_fn` and an `input_signature` each keep one dtype, and raise on any other. So do
    an index that is a float, a condition that is no boolean, and arithmetic on booleans.

    In PyTorch, so do a write through a mask or an index, and a product or a layer that gets a half
    tensor after its region has ended.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Dropped(keras.layers.Layer):
            def call(self, x, keep):
                return tf.cond(keep, lambda: x, lambda: tf.zeros(tf.shape(x)))

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

        class Dropped(keras.layers.Layer):
            def call(self, x, keep):
                return tf.cond(keep, lambda: x, lambda: tf.zeros_like(x))

    Bad in PyTorch:
        out = torch.zeros(8, 8)
        with torch.autocast("cuda"):
            out[torch.arange(8)] = q @ k

    Good:
        out = torch.zeros(8, 8)
        with torch.autocast("cuda"):
            out[torch.arange(8)] = (q @ k).float()

    Fix: Safe where it could only raise: the tensor is cast. Unsafe where that drops fractions or
    rounds what was cast up on purpose, and for `cond`, which raises only in a graph.
    """
    for use in {use.site: use for use in facts.observed_at_home(Unexpected)}.values():
        if (
            use.got.dtype in INTEGERS
            and facts.framework == "keras"
            and queries.operators_promote(facts)
        ):
            continue
        source = use.got.float32
        because = [(source.site, "this is float32")] if source and source.site != use.site else []
        consumer = use.consumer if " " in use.consumer else f"`{use.consumer}`"
        yield Finding(
            use.site,
            f"{consumer} needs {use.wanted}, and gets {use.got.dtype} under {use.policy}",
            f"cast it to {use.wanted}, or declare the dtype that it has",
            use,
            because + set_at([use.policy]),
        )
