"""How a PyTorch script is advised, and how mixed precision is turned on in it."""

from collections.abc import Iterator

from precision_lint.editing.draft import Draft
from precision_lint.findings import NoFix
from precision_lint.frameworks.running import Advice, Enabling, Running, Script, Switch
from precision_lint.frameworks.torch import spelling
from precision_lint.frameworks.torch.enabling import reading, scaling, switches
from precision_lint.frameworks.torch.enabling.devices import Devices
from precision_lint.frameworks.torch.enabling.loop import Loop, calls_named
from precision_lint.frameworks.torch.enabling.regions import Regions
from precision_lint.frameworks.torch.spelling import TorchSyntax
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

    def half_mode(self, script: Script) -> tuple[str, Site] | None:
        for event in script.events:
            region = event.region if isinstance(event, Forward) else None
            if region and (site := region.policy.site) and not switches.deciding_of(site):
                return f"mixed_{region.dtype}", site
        return None

    def switch(self, script: Script, policy: str) -> Switch | None:
        return switches.existing(script, policy.removeprefix("mixed_"))

    def enablings(self, script: Script, policy: str) -> Iterator[Enabling]:
        enabling, dtype = Enabling(Draft(script.facts, TorchSyntax)), policy.removeprefix("mixed_")
        if not switches.set_on_trainers(enabling, script, dtype):
            _edit_loop(enabling, script, dtype)
        yield enabling


def _edit_loop(enabling: Enabling, script: Script, dtype: str) -> None:
    loop = Loop(reading.actions(script) if script.actions is None else script.actions)
    if not loop.statements("model"):
        raise NoFix("no call of a model was found, to put in an autocast region")
    for statement in loop.statements("backward"):
        if not any(calls_named(statement, "backward")):
            raise NoFix(f"a library runs the training at {statement}; use its precision setting")
    draft, devices = enabling.draft, Devices(script)

    def region(site: Site) -> str:
        return spelling.autocast(draft, site, devices.type_before(draft, site), dtype)

    Regions(enabling, loop, dtype, region).place()
    if devices.stays_on_cpu:
        enabling.notes.append("the script never moves its model to a GPU, so this is CPU autocast")
    if dtype == "float16" and loop.statements("backward"):
        scaled = Enabling(Draft(script.facts, TorchSyntax))
        try:
            scaling.add_scaler(scaled, script, loop, devices)
        except NoFix as refusal:
            enabling.obstacles.append(f"float16 needs loss scaling: {refusal.reason}")
        else:
            enabling.include(scaled)
