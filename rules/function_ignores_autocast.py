from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.torch import events
from precision_lint.interpreter.facts import Facts


@rule("PRC219", "function-ignores-autocast", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[events.BackwardClash]]:
    """A custom `Function` runs its `forward` under autocast, and its `backward` outside it.

    A half gradient then meets a saved float32 tensor, and the backward pass raises. A `Function`
    whose `backward` works all the same is not reported.

    Bad:
        class Project(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, weight):
                ctx.save_for_backward(weight)
                return x @ weight

            @staticmethod
            def backward(ctx, gradient):
                return gradient @ ctx.saved_tensors[0].T, None

        with torch.autocast("cuda"):
            y = Project.apply(x, torch.eye(4))

    Good:
        class Project(torch.autograd.Function):
            @staticmethod
            @torch.amp.custom_fwd(device_type="cuda")
            def forward(ctx, x, weight):
                ctx.save_for_backward(weight)
                return x @ weight

            @staticmethod
            @torch.amp.custom_bwd(device_type="cuda")
            def backward(ctx, gradient):
                return gradient @ ctx.saved_tensors[0].T, None

        with torch.autocast("cuda"):
            y = Project.apply(x, torch.eye(4))

    Fix: Unsafe, since it must name one device: it adds the two decorators.
    """
    for clash in facts.observed(events.BackwardClash):
        yield Finding(
            clash.site.header,
            f"its `backward` runs outside {clash.policy}, where half precision meets float32",
            "decorate `forward` with `torch.amp.custom_fwd`, and `backward` with `custom_bwd`",
            clash,
            [(clash.operation, "this raises"), *set_at([clash.policy])],
        )
