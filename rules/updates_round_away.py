import math
from collections.abc import Iterator

from precision_lint import frameworks
from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts

_TYPICAL_WEIGHT = 0.125
"""Few weights are larger, but for the scales of norms."""


@rule("PRC409", "updates-round-away", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A model is trained with bfloat16 weights, and no float32 copy of them.

    bfloat16 has 8 bits of precision, so an update below a 256th of a weight may round to nothing.
    With Adam at a rate of 1e-5, no weight above 0.004 ever moves. The linter stays quiet if
    PyTorch's rate is large, if the dtype is one choice among several, or if the optimizer or a
    trainer may keep master weights or round stochastically. `diagnose` measures how much is lost.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("bfloat16")
        model = keras.Sequential([keras.layers.Dense(8)])
        model.compile(keras.optimizers.Adam(1e-5), "mae")
        model.fit(x, y)

    Good:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
        model = keras.Sequential([keras.layers.Dense(8)])
        model.compile(keras.optimizers.Adam(1e-5), "mae")
        model.fit(x, y)

    Bad in PyTorch:
        model = torch.nn.Linear(8, 8).to(torch.bfloat16)
        torch.optim.AdamW(model.parameters(), lr=1e-5).step()

    Good:
        model = torch.nn.Linear(8, 8)
        torch.optim.AdamW(model.parameters(), lr=1e-5).step()

    Fix: None: float32 weights take twice the memory, and another optimizer is another dependency.
    """
    for weights, step in frameworks.of(facts).training(facts).bfloat16_weights():
        effect = "small updates round to nothing"
        if weights.step_size:
            stuck = 2.0 ** math.ceil(math.log2(256 * weights.step_size))
            if stuck > _TYPICAL_WEIGHT:
                continue
            effect = f"a step of {weights.step_size:g} moves no weight above {stuck:.2g}"
        yield Finding(
            weights.cast,
            f"the weights are trained in bfloat16, where {effect}",
            "keep them in float32 and use mixed precision, or use an optimizer that compensates",
            None,
            [(weights.optimizer or step, "this optimizer keeps no float32 copy of them")],
        )
