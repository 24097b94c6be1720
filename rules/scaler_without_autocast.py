from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts
from precision_lint.training import protocol

_SETTING_PRECISION = frozenset({"autocast", "half", "float16", "MixedPrecision", "precision"})


@rule("PRC311", "scaler-without-autocast", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A `GradScaler` is used in a project that never computes in float16.

    The scaler only scales the loss. Without a region everything runs in float32, as slowly and in
    as much memory as before.

    Bad:
        model, scaler = torch.nn.Linear(8, 1), torch.amp.GradScaler("cuda")
        loss = model(x).sum()
        scaler.scale(loss).backward()

    Good:
        model, scaler = torch.nn.Linear(8, 1), torch.amp.GradScaler("cuda")
        with torch.autocast("cuda"):
            loss = model(x).sum()
        scaler.scale(loss).backward()

    Fix: None: `precision-lint enable` adds the regions, and checks the result by running it.
    """
    found, workspace = list(protocol.idle_scalers(facts)), facts.workspace
    if found and all(_SETTING_PRECISION.isdisjoint(workspace.words(p)) for p in workspace.digests):
        for made, backward in found:
            yield Finding(
                made.site,
                "this scaler has no autocast region, so everything runs in float32",
                "run the forward pass and the loss under `torch.autocast`, or remove the scaler",
                None,
                [(backward.site, "it scales this loss")],
            )
