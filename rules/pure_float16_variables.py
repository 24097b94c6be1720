from collections.abc import Iterator

from precision_lint import frameworks
from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts

_EFFECTS = {"rounded": "where 1000 + 0.1 is 1000", "raises": "on which the scaler raises"}


@rule("PRC404", "pure-float16-variables", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[object]]:
    """A model is trained with float16 variables.

    In float16, 1000 + 0.1 is 1000, and 1 + 0.0001 is 1: small updates are lost. `mixed_float16`
    computes in float16 and keeps the variables in float32. Inference is not reported.

    In PyTorch they come from `model.half()`, and a `GradScaler` raises on their gradients.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("float16")
        model = keras.Sequential([keras.layers.Dense(8)])
        model.fit(x, y)

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        model = keras.Sequential([keras.layers.Dense(8)])
        model.fit(x, y)

    Bad in PyTorch:
        model = torch.nn.Linear(8, 8).half()
        torch.optim.SGD(model.parameters()).step()

    Good:
        model = torch.nn.Linear(8, 8)
        torch.optim.SGD(model.parameters()).step()

    Fix: None: the variables change dtype, and the loss then needs scaling.
    """
    for fault in frameworks.of(facts).training(facts).float16_weights():
        effect = _EFFECTS[fault.variant]
        yield fault.finding(f"the weights are trained in float16, {effect}")
