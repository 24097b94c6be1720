from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import LogarithmsPicked


@rule("PRC222", "log-probabilities-in-bfloat16", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """The log-probabilities of tokens are taken from a bfloat16 `log_softmax`.

    Near -10 its numbers are 0.06 apart, which is 6% of a probability. That is more than the
    differences on which preference and policy losses train.

    Bad:
        chosen = logits.bfloat16().log_softmax(-1).gather(-1, tokens)

    Good:
        chosen = logits.bfloat16().float().log_softmax(-1).gather(-1, tokens)

    Fix: None: float32 logits of a large vocabulary may not fit in memory.
    """
    for use in facts.observed(LogarithmsPicked):
        message = f"these log-probabilities have two or three digits, under {use.policy}"
        advice = "give `log_softmax` `dtype=torch.float32`"
        yield Finding(use.site, message, advice, None, set_at([use.policy]))
