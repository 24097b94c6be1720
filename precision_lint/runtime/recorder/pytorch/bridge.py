"""PyTorch without Keras."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any, Iterator

from ..archive import Array
from ..keras.on_torch import TorchBridge
from ..patching import inside


class PyTorchBridge(TorchBridge):
    def __init__(self) -> None:
        self.torch, self.keras = importlib.import_module("torch"), None
        self.framework = f"PyTorch {self.torch.__version__}"
        importlib.import_module("torch._dynamo")  # or each run's first optimizer would

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        """The recorder's own operations, which no hook is to take for the script's."""
        with inside("recording"), self.torch._C.DisableTorchFunction():
            yield

    def has_numbers(self, value: Any) -> bool:
        """Whether it is a dense tensor whose values NumPy can hold."""
        torch = self.torch
        if type(value) not in (torch.Tensor, torch.nn.Parameter):
            return False
        with torch._C.DisableTorchFunction():
            odd = value.is_meta or value.is_nested or value.is_quantized or value.is_complex()
            wrapped = torch._C._functorch.is_functorch_wrapped_tensor(value)
            return value.layout == torch.strided and not (odd or wrapped)

    def to_numpy(self, tensor: Any) -> Array:
        with self.unseen():
            dense = tensor.to_dense() if tensor.is_sparse else tensor
            narrow = dense.is_floating_point() and dense.element_size() < 4
            return super().to_numpy(dense.detach().float() if narrow else dense)

    def view(self, tensor: Any) -> Array | None:
        if not self.has_numbers(tensor):
            return None
        with self.unseen():
            if tensor.is_floating_point() and tensor.element_size() < 4:
                return tensor.detach().float().numpy(force=True)
            return tensor.numpy(force=True)

    def like(self, array: Array, tensor: Any) -> Any:
        with self.unseen():
            return super().like(array, tensor)

    def assign(self, tensor: Any, array: Array) -> None:
        """Give it these values, without autograd's knowing."""
        with self.unseen():
            tensor.data.copy_(self.like(array, tensor))

    def flatten(self, structure: Any) -> list[Any]:
        if isinstance(structure, dict):
            structure = list(structure.values())
        if isinstance(structure, (list, tuple)):
            return [leaf for item in structure for leaf in self.flatten(item)]
        return [structure]

    def tensors(self, structure: Any) -> list[Any]:
        return list(filter(self.has_numbers, self.flatten(structure)))
