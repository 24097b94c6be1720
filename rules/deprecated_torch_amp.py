from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding
from precision_lint.frameworks.torch import deprecated, symbols
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace.modules import Site


@rule("PRC140", "deprecated-torch-amp", targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[deprecated.Use | None]]:
    """`torch.cuda.amp` or one of its relatives, which PyTorch 2.4 deprecated, is used.

    Changing only the import is wrong. The new `autocast` takes the dtype where the old one took
    `enabled`, and inherits the dtype of a region around it. The new `GradScaler` takes a first
    argument for the device, and says nothing. A fallback for an older PyTorch is not reported.

    Bad:
        with torch.cuda.amp.autocast(use_amp):
            logits = model(x)

    Good:
        with torch.amp.autocast("cuda", enabled=use_amp, dtype=torch.float16):
            logits = model(x)

    Fix: Safe if the project's lowest PyTorch, from its requirements or `torch-version`, has the new
    name. Unsafe if that is not known, and none if it is too old.
    """
    holders: dict[Site, deprecated.Use] = {}
    for use in deprecated.uses(facts):
        new = symbols.DEPRECATED[use.name]
        moves = [use.holder] if use.holder and deprecated.new_home(facts, use.holder) else []
        holders |= dict.fromkeys(moves, use)
        advice = f'use `{new.successor}`, and name the device "{new.device}"'
        yield Finding(
            use.site, f"`{use.name}` is deprecated", advice, use, holders=frozenset(moves)
        )
    for site, use in holders.items():
        message = f"this imports from `{use.name.rpartition('.')[0]}`, which is deprecated"
        advice = "import from `torch.amp`, and name the device in each call"
        yield Finding(site, message, advice, None, is_holder=True)
