"""How a PyTorch script is advised, and where its regions go."""

from collections.abc import Iterator

from precision_lint.editing import style
from precision_lint.editing.draft import Draft
from precision_lint.findings import NoFix
from precision_lint.frameworks.running import Advice, Running, Script
from precision_lint.frameworks.torch import loop_edits, spelling
from precision_lint.training.events import Forward
from precision_lint.workspace.modules import Site

_FLOAT = "call `.float()` on what goes in; a matrix product also needs `autocast` turned off"
_ADVICE = Advice(
    widen=_FLOAT,
    widen_output=_FLOAT,
    widen_layer="compute it from float32 inputs with `autocast` turned off, and so too the layer "
    "before if its input is the cause",
    declared_dtype="cast to the dtype that it writes to or expects, and keep parameters in float32",
    integer_ids="keep ids in an integer dtype",
    spoilt_weights="keep the parameters in float32, and take each step with `scaler.step`",
    add_scaling="make a `torch.amp.GradScaler`, and scale the loss and take the step with it",
)
_SAME_SCALER = "give the `GradScaler` the original's"
_THROUGH_SCALER = "call `scaler.step(optimizer)` in place of `optimizer.step()`"
_SAME_REGION = "keep the original's `autocast` around this; a nested one needs its `dtype` written"
_REPAIRS = {
    "compute-dtype": _SAME_REGION,
    "output-dtype": _SAME_REGION,
    "variable-dtype": "keep the parameters in the original's dtype; `autocast` needs no `.half()`",
    "scaling-dropped": "scale the loss and take the step through an enabled `GradScaler`",
    "scaling-added": "give the `GradScaler` the original's `enabled`",
    "loss-scale": f"{_SAME_SCALER} `init_scale` and `backoff_factor` by keyword, since its first "
    "argument is the device, and call `update()` after each step",
    "growth-period": f"{_SAME_SCALER} `growth_interval`",
    "multiplier": f"{_SAME_SCALER} `growth_factor`",
    "loss-not-scaled": "call `scaler.scale(loss).backward()`",
    "applied-scale": "let the scaler scale the loss in each step, and keep no copy of its scale",
    "not-unscaled": _THROUGH_SCALER,
    "skipped-step": f"only the scaler skips a step that is not finite, so {_THROUGH_SCALER}",
    "unscaled-twice": "`scaler.step` unscales, so scale each loss and do not divide the gradients",
    "clipped-while-scaled": "call `scaler.unscale_(optimizer)` before clipping",
    "learning-rate": "check `lr`, and when the scheduler steps",
    "trained-weights": "check `requires_grad`, and which parameters the optimizer is given",
}


class TorchRunning(Running):
    target = "pytorch"
    casts_operations = scaler_takes_step = True
    advice, repairs = _ADVICE, _REPAIRS
    enabled_because = "a forward pass and its loss"

    def half_mode(self, script: Script) -> tuple[str, Site] | None:
        for event in script.events:
            if isinstance(event, Forward) and event.region and event.region.policy.site:
                return f"mixed_{event.region.dtype}", event.region.policy.site
        return None

    def enablings(self, script: Script, policy: str) -> Iterator[Draft]:
        """The regions are CUDA's, unless the code never names it. A fix then adds the scaler."""
        forwards = (event for event in script.events if isinstance(event, Forward))
        calls = [call for call in forwards if call.site.module.path in script.editable]
        if all(call.is_loss for call in calls):
            raise NoFix("no call of a model is in sight, to put in a region")
        words = set().union(*map(script.facts.workspace.words, script.editable))
        on_cuda = any(word.partition(":")[0] == "cuda" for word in words)
        device, dtype = '"cuda"' if on_cuda else '"cpu"', policy.removeprefix("mixed_")
        draft = Draft(script.facts, spelling.TorchSyntax)

        def region(site: Site) -> str:
            return spelling.autocast(draft, site, style.quoted(site.module, device), dtype)

        loop_edits.enclose(draft, [call.site for call in calls], region)
        draft.summary = f"autocast to {dtype}"
        yield draft
