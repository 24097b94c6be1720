from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts
from precision_lint.training import protocol


@rule("PRC408", "loop-inside-autocast", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """One autocast region holds a whole training loop.

    Autocast keeps its casts of the weights until the outermost region ends. Every forward pass then
    uses the first step's weights, and the loss never moves.

    Bad:
        with torch.autocast("cuda", dtype=torch.bfloat16):
            for x in batches:
                model(x).backward()
                optimizer.step()

    Good:
        for x in batches:
            with torch.autocast("cuda", dtype=torch.bfloat16):
                loss = model(x)
            loss.backward()
            optimizer.step()

    Fix: Unsafe, since the model now learns: it adds `cache_enabled=False`.
    """
    for site, step in protocol.stale_regions(facts):
        yield Finding(
            site,
            "this region holds a training loop, so its casts of the weights are never updated",
            "enter it for each forward pass and its loss, and no more",
            None,
            [(step.site, "the weights change here")],
        )
