from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding, set_at
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.observations import RoundedBuffer


@rule("PRC221", "buffer-rounded-by-cast", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A cast of the model rounds a buffer of frequencies.

    `model.to(dtype)` casts buffers as well as weights, and `.float()` does not bring the digits
    back. The error is then multiplied by each position, so late angles are arbitrary. It is
    reported where the cast is seen to reach the module.

    Bad:
        class Rotary(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("rates", 100 ** -torch.linspace(0, 1, 8))

            def forward(self, x):
                return torch.outer(torch.arange(4096.0), self.rates.float()).cos()

        Rotary().to(torch.bfloat16)(x)

    Good:
        class Rotary(torch.nn.Module):
            def forward(self, x):
                return torch.outer(torch.arange(4096.0), 100 ** -torch.linspace(0, 1, 8)).cos()

        Rotary().to(torch.bfloat16)(x)

    Fix: None: checkpoints may hold the buffer.
    """
    for use in facts.observed(RoundedBuffer):
        if not use.policy.project_wide:
            yield Finding(
                use.site,
                f"this buffer is rounded with the weights, under {use.policy}",
                "compute it in float32 where it is used, or keep it out of the model's cast",
                None,
                [(use.product, "positions multiply its error here"), *set_at([use.policy])],
            )
