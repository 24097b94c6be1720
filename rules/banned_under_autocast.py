from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.torch import events
from precision_lint.interpreter.facts import Facts


@rule("PRC218", "banned-under-autocast", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[events.Banned]]:
    """Binary cross-entropy of probabilities is computed under CUDA's autocast, which raises.

    A CPU runs it, on probabilities that half precision has rounded to 0 or 1.

    Bad:
        with torch.autocast("cuda"):
            loss = F.binary_cross_entropy(torch.sigmoid(model(x)), y)

    Good:
        with torch.autocast("cuda"):
            loss = F.binary_cross_entropy_with_logits(model(x), y)

    Fix: Unsafe, since the numbers change where it ran: the loss takes the logits. None unless the
    sigmoid is written in the call.
    """
    for use in facts.observed(events.Banned):
        message = f"`{use.function}` raises under {use.policy}"
        advice = "give the logits to `binary_cross_entropy_with_logits` or `BCEWithLogitsLoss`"
        yield Finding(use.site, message, advice, use, set_at([use.policy]))
