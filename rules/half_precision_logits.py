import ast
from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import events, vocabulary
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.tensor import Producer


@rule("PRC216", "half-precision-logits", targets=("keras2",))
def check(facts: Facts) -> Iterator[Finding[Producer]]:
    """A model gives half-precision logits to a cross-entropy.

    Keras 2 computes a loss in the dtype of the output. In bfloat16 a loss near 7 moves in steps of
    1/32, and in float16 the sum over a large batch overflows. Keras 3 casts to float32 first.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
        model = keras.Sequential([keras.layers.Dense(1000)])
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))

    Good:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
        model = keras.Sequential([keras.layers.Dense(1000, dtype="float32")])
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))

    Fix: Safe: `dtype="float32"` keeps every name and checkpoint. Unsafe unless all that uses the
    output is known to take float32, and if the same call also makes hidden layers.
    """
    for output in facts.observed(events.LogitsOutput):
        call, dtype = output.call, vocabulary.compute_dtype(output.policy.name)
        returns = [call.at(n) for n in ast.walk(call.node) if type(n) is ast.Return] if call else []
        because = [(site, "they leave the model here") for site in returns[-1:]]
        yield Finding(
            output.producer.site,
            f"these logits, and so the loss, are {dtype} under {output.policy}"
            ", so the loss is rounded",
            'give the layer `dtype="float32"`',
            output.producer,
            [*because, (output.site, "the loss is chosen here"), *set_at([output.policy])],
        )
