"""Imports PyTorch once, then runs and observes each requested script in a fork of this process.

A request is a JSON line with the script, its arguments and its environment. The answer is a JSON
line with what was seen. The probe only listens: every call goes on to the real PyTorch. It is no
part of the programs, so the tool never sees it.
"""

import contextlib
import functools
import gc
import inspect
import io
import json
import os
import re
import runpy
import signal
import sys
import traceback
import warnings

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

_seen = {}
_parameters = []
_entered = []


def _note(name, value):
    _seen.setdefault(name, []).append(str(value))


def _listen(owner, name, listener):
    """Give `listener` the arguments of each call, with their defaults, after it returns."""
    real = getattr(owner, name)
    signature = inspect.signature(real)

    @functools.wraps(real)
    def listening(*args, **kwargs):
        result = real(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        listener(**bound.arguments)
        return result

    setattr(owner, name, listening)


def _region(self, enabled, **_):
    # Without CUDA the object switches itself off, so what was asked for is kept as well.
    self._asked = bool(enabled)
    state = f"enabled={self._asked} cache_enabled={self._cache_enabled}"
    _note("regions", f"{self.device} {self.fast_dtype} {state} active={bool(self._enabled)}")


def _decorator(fwd=None, bwd=None, **arguments):
    if fwd or bwd:
        _note("custom functions", f"{(fwd or bwd).__name__} {arguments}")


def _layer(module, inputs, output):
    innermost = {region.device: region for region in _entered}
    on = [device for device in sorted(innermost) if innermost[device]._asked]
    regions = [f"{device} {torch.get_autocast_dtype(device)}" for device in on]
    _note("dtypes", f"{type(module).__name__} {inputs[0].dtype} {output.dtype} in {regions}")


def _parameter(module, name, parameter):
    _parameters.append(parameter)


def _step(optimizer, args, kwargs):
    _note("steps", f"{type(optimizer).__name__} after {len(_seen.get('dtypes', []))} layers")


def _attach():
    _listen(torch.amp.autocast, "__init__", _region)
    _listen(torch.amp.autocast, "__enter__", lambda self: _entered.append(self))
    _listen(torch.amp.autocast, "__exit__", lambda **_: _entered.pop())
    _listen(torch.amp.GradScaler, "__init__", lambda self, **given: _note("scalers", given))
    _listen(torch.amp.GradScaler, "scale", lambda self, **_: _note("scales", self.get_scale()))
    for name in ("custom_fwd", "custom_bwd"):
        _listen(torch.amp.autocast_mode, name, _decorator)
        setattr(torch.amp, name, getattr(torch.amp.autocast_mode, name))
    torch.nn.modules.module.register_module_forward_hook(_layer)
    torch.nn.modules.module.register_module_parameter_registration_hook(_parameter)
    register_optimizer_step_post_hook(_step)


def run(script, arguments, environment):
    signal.alarm(120)  # Ends a program that hangs.
    folder = os.path.dirname(script)
    os.chdir(folder)
    os.environ.pop("DEBUG_FEATURES", None)
    os.environ.update(environment)
    sys.path[0] = folder
    sys.argv = [script, *arguments]
    _attach()
    printed = io.StringIO()
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(printed):
        warnings.simplefilter("always")
        try:
            runpy.run_path(script, run_name="__main__")
        except BaseException as raised:
            return {"error": "".join(traceback.format_exception_only(raised)).strip()}
    for parameter in _parameters:
        _note("weights", f"{parameter.dtype} {parameter.flatten().tolist()}")
    messages = {str(warning.message) for warning in caught}
    deprecated = [text for text in messages if re.search(r"(\bamp\b|autocast).*deprecated", text)]
    return {**_seen, "printed": printed.getvalue().splitlines(), "warnings": sorted(deprecated)}


def serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    torch.set_num_threads(1)
    # An optimizer imports much of PyTorch when it is first used.
    torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
    gc.freeze()
    for request in sys.stdin:
        child = os.fork()
        if child == 0:
            try:
                print(json.dumps(run(*json.loads(request))), file=answers, flush=True)
                os._exit(0)
            finally:
                os._exit(1)
        _, status = os.waitpid(child, 0)
        if status:
            died = {"error": f"the process ended with status {status}"}
            print(json.dumps(died), file=answers, flush=True)


if __name__ == "__main__":
    serve()
