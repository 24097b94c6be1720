"""What `diagnose` adds on PyTorch: it watches single expressions, operations and modules."""

from __future__ import annotations

from typing import Any

from ..patching import wrap
from ..probing.flow import Flow
from ..probing.guards import Guards
from ..probing.rewriting import Importer
from ..probing.stage import Spot, Stage, empty_probe
from ..probing.values import Marks
from ..probing.workload import Workload
from ..session import Session
from ..symptoms import whole_line
from .functions import Functions
from .module_probe import ModuleProbe
from .modules import ModuleHooks
from .operations import Operations


def stage(session: Session) -> Stage:
    probe = session.trace["probe"] = empty_probe()
    return Stage(session, probe, Marks())


def install(stage: Stage, functions: Functions, modules: ModuleHooks) -> Importer:
    torch, session, probe = functions.torch, stage.session, stage.probe
    flow = Flow(stage)
    layers = ModuleProbe(stage, flow, Workload(stage), modules)
    layers.install(torch)
    importer = Importer(session.project)
    guards = Guards(stage, flow, importer)
    guards.install()
    importer.install()

    def assign(original: Any, /, *args: Any) -> Any:
        """`target[index] = value` is a statement, so no guard is written around it."""
        if not functions.called_by_project() or (line := session.lines.current()) is None:
            return original(*args)
        spot = Spot(whole_line(*line), False, stage.frame.spot.layers)
        return guards.attempt(spot, "index_put_", original, args, {})

    functions.hook(["__setitem__"], assign)
    for index in range(torch.cuda.device_count()):
        major, minor = torch.cuda.get_device_capability(index)
        probe["gpus"][torch.cuda.get_device_name(index)] = major + minor / 10
    if session.job["probe"] in ("shadow", "float32"):
        _in_float32(functions)
    else:
        Operations(stage, flow, layers, functions).install()
    return importer


def _in_float32(functions: Functions) -> None:
    """The scaler stays on, so that the loss is scaled as before."""
    torch = functions.torch

    def widened(value: Any) -> Any:
        return torch.float32 if value is torch.float16 or value is torch.bfloat16 else value

    def call(original: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name in ("half", "bfloat16"):
            return args[0].float()
        return original(*map(widened, args), **{key: widened(v) for key, v in kwargs.items()})

    def enter(original: Any, region: Any) -> Any:
        region._enabled = False
        return original(region)

    functions.hook_all(call)
    wrap(torch.autocast, "__enter__", enter)
