"""Whether code was written for an older Keras, or already runs on a newer one.

`clear_session()` kept the policy on Keras 2, and resets it on Keras 3. `SGD(lr=0.9)` set the rate
up to TensorFlow 2.10, and is ignored from 2.11 to 2.15. To bring the old meaning back is safe only
for a program that cannot already be running with the new one.
"""

from precision_lint.frameworks.keras import events, symbols
from precision_lint.interpreter.events import Reference, Run
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import GradientsUnscaled, LossScaled

NEW_OPTIMIZERS, KERAS_3 = (2, 11), (2, 16)
"""The releases of TensorFlow that brought them."""


def predates(facts: Facts, run: Run, release: tuple[int, int]) -> bool:
    """Whether the project's requirements rule this release out, or the program raises on it."""
    allowed = facts.workspace.targets.tensorflows
    return (bool(allowed) and max(allowed) < release) or _raises_on(run, release)


def _raises_on(run: Run, release: tuple[int, int]) -> bool:
    target = "keras3" if release >= KERAS_3 else "keras2"
    used = (symbols.of(reference.api) for reference in run.history(Reference))
    if any(symbol and target not in symbol.targets for symbol in used):
        return True
    rejected = {"lr", "decay"} if target == "keras3" else {"decay"}
    if any(rejected & made.args.keywords.keys() for made in run.history(events.OptimizerMade)):
        return True
    methods = {call.method for call in run.history(LossScaled, GradientsUnscaled)}
    return target == "keras3" and bool(methods & {"get_scaled_loss", "get_unscaled_gradients"})
