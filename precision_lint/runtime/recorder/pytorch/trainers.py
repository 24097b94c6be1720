"""Has Lightning, Accelerate and transformers use on a CPU the precision that they are told.

Left alone there, the first takes bfloat16 for float16, the second takes float32, and the third
refuses bfloat16.
"""

from __future__ import annotations

import importlib.machinery
from types import ModuleType
from typing import Any

from ..patching import wrap


def install(torch: Any) -> None:
    def as_on_cuda(original: Any, connector: Any) -> Any:
        chosen, connector._accelerator_flag = connector._accelerator_flag, "cuda"
        try:
            return original(connector)
        finally:
            connector._accelerator_flag = chosen

    def with_scaler(original: Any, accelerator: Any, /, *args: Any, **kwargs: Any) -> None:
        original(accelerator, *args, **kwargs)
        if accelerator.mixed_precision == "fp16" and not accelerator.native_amp:
            options = accelerator.scaler_handler.to_kwargs() if accelerator.scaler_handler else {}
            accelerator.native_amp, accelerator.scaler = True, torch.amp.GradScaler(**options)

    def executed(original: Any, loader: Any, module: ModuleType) -> None:
        original(loader, module)
        name = module.__name__
        if name.startswith(("lightning", "pytorch_lightning")) and name.endswith("connector"):
            for kind in {"_AcceleratorConnector", "_Connector"}.intersection(vars(module)):
                wrap(getattr(module, kind), "_check_and_init_precision", as_on_cuda)
        elif name == "accelerate.accelerator":
            wrap(module.Accelerator, "__init__", with_scaler)
        elif name == "transformers.training_args":
            vars(module)["is_torch_bf16_gpu_available"] = lambda: True

    wrap(importlib.machinery.SourceFileLoader, "exec_module", executed)
