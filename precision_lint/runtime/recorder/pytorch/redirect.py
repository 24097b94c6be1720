"""Runs a script for CUDA on the CPU, where autocast and the scaler would turn themselves off."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from ..patching import wrap
from ..session import Session
from . import cuda_casts, stand_ins, trainers
from .functions import Functions


class Redirect:
    """CUDA's autocast state is kept as it would be, and the CPU's is made to follow it."""

    def __init__(self, session: Session, functions: Functions) -> None:
        self._session, self._functions, self._torch = session, functions, functions.torch
        self._moved = False  # the script has put a tensor on the GPU
        self._casts_as_cuda = False  # which holds too in the CPU regions that a checkpoint replays
        # For each open region: whether it is CUDA's, and the CPU's state before it.
        self._regions: list[tuple[bool, bool, Any]] = []

    def install(self) -> None:
        torch, functions = self._torch, self._functions
        torch.cuda.amp.common.amp_definitely_not_available = lambda: False
        torch.cuda.is_bf16_supported = lambda *args, **kwargs: True
        stand_ins.install(self._session, functions)
        wrap(torch.autocast, "__enter__", self._enter)
        wrap(torch.autocast, "__exit__", self._exit)
        wrap(torch.amp.GradScaler, "__init__", self._make_scaler)
        wrap(sys.modules["torch.amp.autocast_mode"], "_cast", self._cast_inputs)
        wrap(torch, "load", self._load)
        wrap(torch, "set_default_device", lambda original, device: original(self._cpu(device)))
        functions.hook_all(self._call)
        functions.hook(["device"], partial(self._property, torch.device("cuda", 0)))
        functions.hook(["is_cuda"], partial(self._property, True))
        functions.hook(["lstm"], self._lstm)
        functions.hook(["binary_cross_entropy"], self._banned)
        reference = self._session.archive.reference
        if reference is None or "cudnn-dtypes" in reference["flags"]:  # as an older trace has not
            self._session.flag("cudnn-dtypes")
            functions.hook(cuda_casts.KEPT, self._keep_dtype)
            functions.hook(cuda_casts.RECURRENT, self._as_cudnn)
        trainers.install(torch)
        self._casts = cuda_casts.install(torch, lambda: self._casts_as_cuda)

    def _property(self, on_gpu: Any, original: Any, tensor: Any) -> Any:
        return on_gpu if self._moved and self._functions.read_by_project() else original(tensor)

    def _cpu(self, device: Any) -> Any:
        named = isinstance(device, (str, self._torch.device)) and str(device).startswith("cuda")
        if not named and type(device) is not int:
            return device
        self._moved = True
        self._session.flag("redirected")
        return "cpu"

    def _call(self, original: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "cuda":
            self._cpu(name)
        if name in ("cuda", "pin_memory"):
            return args[0]
        if name == "to" and len(args) > 1:
            args = (args[0], self._cpu(args[1]), *args[2:])
        if name == "type" and len(args) > 1 and isinstance(args[1], str):
            args = (args[0], args[1].replace(".cuda", ""), *args[2:])
        if "device" in kwargs:
            kwargs["device"] = self._cpu(kwargs["device"])
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        return original(*args, **kwargs)

    def _in_cuda_region(self) -> bool:
        return self._casts_as_cuda and bool(self._torch.is_autocast_enabled("cpu"))

    def _banned(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._in_cuda_region():
            raise RuntimeError("CUDA's autocast refuses `binary_cross_entropy` and `BCELoss`")
        return original(*args, **kwargs)

    def _keep_dtype(self, original: Any, /, input: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(input, *args, **kwargs)
        if not self._in_cuda_region():
            return result
        if isinstance(result, tuple):  # with indices
            return result[0].to(input.dtype), *result[1:]
        return result.to(input.dtype)

    def _as_cudnn(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        torch = self._torch
        if not self._in_cuda_region():
            return original(*args, **kwargs)
        torch.set_autocast_enabled("cpu", False)
        try:
            return original(*cuda_casts.cast(torch, args, torch.float16), **kwargs)
        finally:
            torch.set_autocast_enabled("cpu", True)

    def _lstm(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """oneDNN has a half-precision LSTM for only some processors."""
        onednn = self._torch.backends.mkldnn
        enabled, onednn.enabled = onednn.enabled, False
        try:
            return original(*args, **kwargs)
        finally:
            onednn.enabled = enabled

    def _load(self, original: Any, /, f: Any, map_location: Any = None, *a: Any, **k: Any) -> Any:
        self._cpu(map_location)
        return original(f, "meta" if str(map_location) == "meta" else "cpu", *a, **k)

    def _make_scaler(self, original: Any, scaler: Any, /, *args: Any, **kwargs: Any) -> None:
        original(scaler, *args, **kwargs)
        if scaler._device == "cuda":
            scaler._device = "cpu"
            if scaler.is_enabled():
                self._session.flag("redirected")

    def _cast_inputs(self, original: Any, value: Any, device_type: str, dtype: Any) -> Any:
        return original(value, "cpu" if device_type == "cuda" else device_type, dtype)

    def _enter(self, original: Any, region: Any) -> Any:
        torch = self._torch
        before = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
        entered = original(region)
        # A region for one device does nothing to the tensors on the other.
        in_cpu_region = before[0] and not any(cuda for cuda, _, _ in self._regions)
        cuda = region.device == "cuda" and (self._moved or not in_cpu_region)
        if cuda:
            self._casts_as_cuda = True
            self._set(torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda"))
            if region._enabled:
                self._session.flag("redirected")
        elif self._functions.called_by_project():
            if self._moved:
                self._set(*before)
            elif not self._regions:
                self._casts_as_cuda = False
        self._regions.append((cuda, *before))
        return entered

    def _exit(self, original: Any, region: Any, /, *error: Any) -> Any:
        result = original(region, *error)
        self._set(*self._regions.pop()[1:])
        return result

    def _set(self, enabled: bool, dtype: Any) -> None:
        self._torch.set_autocast_enabled("cpu", enabled)
        self._torch.set_autocast_dtype("cpu", dtype)
