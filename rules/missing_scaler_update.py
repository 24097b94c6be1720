from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts
from precision_lint.training import events, protocol


@rule("PRC308", "missing-scaler-update", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[events.Stepped]]:
    """No `update` follows a scaler's `step`.

    The scale never adapts, and the second step raises.

    Bad:
        scaler = torch.amp.GradScaler("cuda")
        for x in batches:
            scaler.scale(model(x)).backward()
            scaler.step(optimizer)

    Good:
        scaler = torch.amp.GradScaler("cuda")
        for x in batches:
            scaler.scale(model(x)).backward()
            scaler.step(optimizer)
            scaler.update()

    Fix: Safe, since it could only raise: the call is added after the last step. None if several
    optimizers are stepped on different paths.
    """
    for step in protocol.missing_updates(facts):
        message = "the scaler is not updated after this step, so the next one raises"
        yield Finding(step.site, message, "call `update()` after the last step of each batch", step)
