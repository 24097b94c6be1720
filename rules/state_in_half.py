from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.dtypes import EXACT_INTEGERS
from precision_lint.tensors.observations import SlowAverage
from precision_lint.training import protocol


@rule("PRC220", "state-in-half", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A moving average or a running sum is held in a half dtype.

    What is added to it is smaller than the spacing of its numbers, so it stops moving. A bfloat16
    sum of losses near 1 ends at 256, and an average with a decay of 0.999 never leaves its start.

    Bad:
        average = torch.nn.Linear(8, 8).to(torch.bfloat16)
        for slow, fast in zip(average.parameters(), weights):
            slow.mul_(0.999).add_(fast, alpha=0.001)

    Good:
        average = torch.nn.Linear(8, 8)
        for slow, fast in zip(average.parameters(), weights):
            slow.mul_(0.999).add_(fast, alpha=0.001)

    Fix: None: what reads the state may need it in half precision.
    """
    for use in facts.observed(SlowAverage):
        if not use.policy.project_wide:
            share = f"a share of {use.share:.2g}" if use.share else "a small share"
            message = f"this average is held in {use.dtype}, where {share} rounds to nothing"
            advice = "keep the averaged copy in float32, and cast it only to run it"
            yield Finding(use.site, message, advice, None, set_at([use.policy]))
    for added in protocol.running_sums(facts):
        limit = EXACT_INTEGERS[added.dtype]
        message = f"this sum is held in {added.dtype}, and stops growing after about {limit} terms"
        advice = "keep it in float32, or add `.item()` of each term"
        yield Finding(added.site, message, advice, None, set_at([added.policy]))
