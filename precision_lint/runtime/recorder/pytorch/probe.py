"""What `diagnose` adds on PyTorch: it watches single expressions, operations and modules."""

from __future__ import annotations

import inspect
import sys
from typing import Any

from ..bridge import HALF
from ..patching import context, wrap
from ..probing.flow import Flow
from ..probing.guards import Guards
from ..probing.layer_logs import LayerLogs
from ..probing.rewriting import Importer
from ..probing.stage import CallSite, Frame, ProbeState, dtype_of, empty_probe, leaves
from ..probing.values import Marks
from ..probing.workload import Workload
from ..session import Session
from ..symptoms import LayerLog, Place, whole_line
from .functions import Functions
from .modules import ModuleHooks
from .operations import Operations


class ModuleProbe(LayerLogs):
    def __init__(
        self, stage: ProbeState, flow: Flow, workload: Workload, modules: ModuleHooks
    ) -> None:
        super().__init__(stage, flow, workload)
        self._modules = modules
        self._made: Marks[tuple[Place | None, bool]] = Marks()
        self._numbers: Marks[int] = Marks()
        self._trains = False

    def install(self, torch: Any) -> None:
        wrap(torch.nn.Module, "__init__", self._create)
        wrap(torch.nn.Module, "__call__", self._call)
        wrap(torch.optim.Optimizer, "__init__", self._make_optimizer)

    def _make_optimizer(self, original: Any, /, *args: Any, **kwargs: Any) -> None:
        self._trains = True
        original(*args, **kwargs)

    def _create(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        frame = self._stage.frame
        self._made.set(module, (frame.spot.place, frame.callee is type(module)))
        return original(module, *args, **kwargs)

    def _number(self, module: Any) -> int:
        if (number := self._numbers.get(module)) is None:
            number = len(self._logs)
            self._numbers.set(module, number)
            log = self._add(module, *self._made.get(module) or (None, False))
            log["name"], own = self._modules.name(module), module.parameters(recurse=False)
            shapes = [list(each.shape) for each in own if type(each).__name__ == "Parameter"]
            log["kernel"] = max(shapes, key=len, default=[])[::-1]  # with its outputs last
        return number

    def _call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if context.quiet or context.recording:
            return original(module, *args, **kwargs)
        stage, number = self._stage, self._number(module)
        log, outer = self._logs[number], stage.frame.spot
        # The project's own `forward` has lines to point at, and a loss is best shown where it is
        # called. A layer may be called from a container, so it is shown where it was made.
        place = log["made"] if log["kernel"] or not outer.in_code else None
        place = None if self._has_source(module) else place or outer.place
        spot = CallSite(place, False, (number, *outer.layers))
        stage.probe["failure"] = None
        if not outer.layers:
            self.workload.paused = self._trains and not sys.modules["torch"].is_grad_enabled()
        with stage.entered(Frame(spot, module, (*enumerate(args), *kwargs.items()))):
            try:
                result = original(module, *args, **kwargs)
            except Exception:
                stage.probe["failure"] = stage.probe["failure"] or stage.scene(log["kind"])
                raise
            self._flow.finished(log["kind"], result)
        if not context.step:
            _note_dtype(log, result)
            self._returned(number, result)
            if not outer.layers:
                self._end_call(log["name"], result)
        return result

    def _has_source(self, module: Any) -> bool:
        code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
        return bool(code and self._session.lines.real_path(code.co_filename))


def _note_dtype(log: LayerLog, result: Any) -> None:
    dtypes = [dtype for dtype in map(dtype_of, leaves(result)) if "float" in dtype]
    if dtypes and log["compute_dtype"] not in HALF:
        log["compute_dtype"] = dtypes[0]


def stage(session: Session) -> ProbeState:
    probe = session.trace["probe"] = empty_probe()
    return ProbeState(session, probe, Marks())


def install(stage: ProbeState, functions: Functions, modules: ModuleHooks) -> Importer:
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
        spot = CallSite(whole_line(*line), False, stage.frame.spot.layers)
        return guards.attempt(spot, "index_put_", original, args, {})

    def note_gpus() -> None:
        for index in range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ():
            major, minor = torch.cuda.get_device_capability(index)
            probe["gpus"][torch.cuda.get_device_name(index)] = major + minor / 10

    functions.hook(["__setitem__"], assign)
    session.at_end.append(note_gpus)  # Before then, the script may still choose its card.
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
