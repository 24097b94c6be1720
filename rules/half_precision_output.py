from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.keras import queries
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.tensor import Producer


@rule("PRC201", "half-precision-output")
def check(facts: Facts) -> Iterator[Finding[list[Producer]]]:
    """A model ends in a softmax or sigmoid that is computed in half precision.

    Small probabilities round to zero, and a float16 sigmoid is exactly 1 at a logit of 8. On
    Keras 3, cross-entropy is then capped at 16.118 with a zero gradient, so the examples that
    are most wrong stop teaching. Casting the result to float32 afterwards does not help.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(10, activation="softmax", dtype="float32")])

    Fix: Safe: `dtype="float32"` keeps every name and checkpoint, and a function gets its logits
    cast. Unsafe unless all that uses the output is known to take float32. Also if the same call
    makes hidden layers, and for `keras.applications`, whose output changes its name.
    """
    for site, outputs in queries.output_heads(facts).items():
        softmax_outputs, head = [output.producer for output in outputs], outputs[0].producer
        advice = "cast its logits to float32" if not head.layer else 'give it `dtype="float32"`'
        if head.layer == "application":
            advice = "pass `classifier_activation=None`, and add a float32 `Activation`"
        yield Finding(
            site,
            f"this output's {head.activation} runs in half precision under {outputs[0].policy}"
            ", so small probabilities and their gradients are lost",
            advice,
            softmax_outputs,
            set_at(output.policy for output in outputs),
        )
