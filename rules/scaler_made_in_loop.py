from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts
from precision_lint.training import protocol
from precision_lint.workspace.modules import Site


@rule("PRC309", "scaler-made-in-loop", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[Site]]:
    """A scaler is made anew in a loop, while its optimizer lives on.

    Each one starts at 65536 and skips steps until its scale fits. If there is one for each batch,
    it may skip them all.

    Bad:
        for x in batches:
            scaler = torch.amp.GradScaler("cuda")
            scaler.scale(model(x)).backward()
            scaler.step(optimizer)
            scaler.update()

    Good:
        scaler = torch.amp.GradScaler("cuda")
        for x in batches:
            scaler.scale(model(x)).backward()
            scaler.step(optimizer)
            scaler.update()

    Fix: Unsafe, since it changes which steps are skipped: the statement moves above the loop. None
    if the loop is in a caller.
    """
    for made, loop in protocol.short_lived_scalers(facts):
        yield Finding(
            made.site,
            "this scaler is made anew in a loop, and forgets the scale that it had found",
            "make it once, beside the optimizer",
            loop,
            [(loop.header, "the loop is here")],
        )
