"""Keras 3 on PyTorch."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from ..archive import Array
from ..bridge import HALF, EagerBridge, dtype_name


class TorchBridge(EagerBridge):
    backend = "torch"

    def __init__(self) -> None:
        self.torch: Any = importlib.import_module("torch")
        self.keras = importlib.import_module("keras")
        # Keras imports the base of its optimizers for PyTorch only when it makes one.
        importlib.import_module("keras.src.backend.torch.optimizers.torch_parallel_optimizer")
        self.framework = f"PyTorch {self.torch.__version__}"

    def make_observable(self) -> None:
        super().make_observable()
        self.torch.backends.cuda.matmul.allow_tf32 = self.torch.backends.cudnn.allow_tf32 = False

    def to_numpy(self, tensor: Any) -> Array:
        plain = tensor.detach().cpu()
        return (plain.float() if dtype_name(plain.dtype) in HALF else plain.clone()).numpy()

    def like(self, array: Array, tensor: Any) -> Any:
        return self.torch.tensor(np.array(array), dtype=tensor.dtype, device=tensor.device)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self.torch.Tensor)

    def stop_gradient(self, tensor: Any) -> Any:
        return tensor.detach()

    def device(self, tensor: Any) -> str:
        return str(tensor.device.type).replace("cuda", "gpu")
