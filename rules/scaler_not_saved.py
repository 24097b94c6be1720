from collections.abc import Iterator

from precision_lint.engine.registry import TORCH, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts
from precision_lint.training import protocol


@rule("PRC310", "scaler-not-saved", default=False, targets=TORCH)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A checkpoint holds an optimizer's state, but not its scaler's.

    A resumed run starts again at 65536, skips steps until the scale fits, and differs from one
    that was not interrupted. That costs a few steps, which many projects accept, so the rule is off
    by default.

    Bad:
        scaler = torch.amp.GradScaler("cuda")
        scaler.step(optimizer := torch.optim.Adam(weights))
        scaler.update()
        torch.save({"optimizer": optimizer.state_dict()}, path)

    Good:
        scaler = torch.amp.GradScaler("cuda")
        scaler.step(optimizer := torch.optim.Adam(weights))
        scaler.update()
        torch.save({"optimizer": optimizer.state_dict(), "scaler": scaler.state_dict()}, path)

    Fix: None: the code that loads it must go on reading the checkpoints that exist.
    """
    for saved, step in protocol.unsaved_scalers(facts):
        yield Finding(
            saved.site,
            "the scaler's state is not saved with this, so a resumed run skips steps",
            "save `scaler.state_dict()` too, and load it where a checkpoint has it",
            None,
            [(saved.written or saved.site, "it is saved here"), (step.site, "the scaler steps it")],
        )
