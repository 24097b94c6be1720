from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding, set_at
from precision_lint.frameworks.torch.events import FlattenedTogether
from precision_lint.interpreter.facts import Facts


@rule("PRC410", "sharded-mixed-dtypes", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """FSDP is given a model that has both float32 and half weights.

    It flattens the weights of a unit into one tensor, and raises if they differ in dtype. That
    happens when adapters or a head are added to a model after its cast.

    Bad:
        model = torch.nn.Sequential(torch.nn.Linear(8, 8).bfloat16(), torch.nn.Linear(8, 2))
        model = torch.distributed.fsdp.FullyShardedDataParallel(model)

    Good:
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 2)).bfloat16()
        model = torch.distributed.fsdp.FullyShardedDataParallel(model)

    Fix: None: either dtype may be the one that is meant.
    """
    for use in facts.observed(FlattenedTogether):
        message = f"FSDP raises on a model with both float32 and {use.dtype} weights"
        advice = "give them one dtype, or wrap the parts apart with an `auto_wrap_policy`"
        yield Finding(use.site, message, advice, None, set_at([use.policy]))
