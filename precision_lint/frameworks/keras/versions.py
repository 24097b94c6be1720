"""Whether code was written for an older Keras, or already runs on a newer one.

`clear_session()` kept the policy on Keras 2, and resets it on Keras 3. `SGD(lr=0.9)` set the rate
up to TensorFlow 2.10, and is ignored from 2.11 to 2.15. To bring the old meaning back is safe only
for a program that cannot already be running with the new one.
"""

from collections.abc import Iterator

from precision_lint.frameworks.keras import events, symbols
from precision_lint.interpreter.events import Event, Reference, Run
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import GradientsUnscaled, LossScaled

NEW_OPTIMIZERS, KERAS_3 = (2, 11), (2, 16)
"""The releases of TensorFlow that brought them."""


def predates(facts: Facts, event: Event, release: tuple[int, int]) -> bool:
    """Whether the project's requirements rule this release out, or the program raises on it."""
    allowed = facts.workspace.targets.tensorflows
    if allowed and max(allowed) < release:
        return True
    failures = _failures(event.run, "keras3" if release >= KERAS_3 else "keras2")
    return any(failure.condition <= event.condition for failure in failures)


def _failures(run: Run, target: str) -> Iterator[Event]:
    """What raises on the target. Under a flag, it says nothing of the runs without that flag."""
    for reference in run.history(Reference):
        if (symbol := symbols.of(reference.api)) and target not in symbol.targets:
            yield reference
    rejected = {"lr"} if target == "keras3" else {"decay"}
    made = run.history(events.OptimizerMade)
    yield from (each for each in made if rejected & each.args.keywords.keys())
    for call in run.history(LossScaled, GradientsUnscaled) if target == "keras3" else ():
        if call.method in ("get_scaled_loss", "get_unscaled_gradients"):
            yield call
