"""Keras 3 on JAX, run operation by operation so that every value is at hand."""

from __future__ import annotations

import importlib
from typing import Any, Callable

import numpy as np

from .archive import Array
from .bridge import HALF, Bridge, Exchange


class JaxBridge(Bridge):
    def __init__(self) -> None:
        self._jax = importlib.import_module("jax")
        self._jax.config.update("jax_disable_jit", True)
        self._jax.config.update("jax_default_matmul_precision", "highest")  # no TF32
        self.keras = importlib.import_module("keras")
        self.framework = f"JAX {self._jax.__version__}"

    def observe(self, callback: Callable[[list[Array]], object], tensors: list[Any]) -> None:
        callback([self._to_numpy(tensor) for tensor in tensors])

    def exchange(self, callback: Exchange, tensors: list[Any]) -> list[Any]:
        arrays = callback([self._to_numpy(tensor) for tensor in tensors])
        return [self._jax.numpy.asarray(new, old.dtype) for new, old in zip(arrays, tensors)]

    def _concrete(self, tensor: Any) -> Any:
        while isinstance(tensor, self._jax.core.Tracer):  # under jax.grad
            tensor = tensor.primal
        return tensor

    def _to_numpy(self, tensor: Any) -> Array:
        array = np.array(self._concrete(tensor))
        return array.astype("float32") if array.dtype.name in HALF else array

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self._jax.Array)

    def flatten(self, structure: Any) -> list[Any]:
        return list(self.keras.tree.flatten(structure))

    def pack(self, structure: Any, leaves: list[Any]) -> Any:
        return self.keras.tree.pack_sequence_as(structure, leaves)

    def constant(self, value: Any) -> Any:
        return self.keras.ops.cast(self.keras.ops.convert_to_tensor(value), "float32")

    def stop_gradient(self, tensor: Any) -> Any:
        return self._jax.lax.stop_gradient(tensor)

    def copies(self, variable: Any) -> list[Any]:
        return [variable]

    def read(self, copy: Any) -> Any:
        autocast, copy._autocast = copy._autocast, False
        try:
            return copy.value
        finally:
            copy._autocast = autocast

    def device(self, tensor: Any) -> str:
        return str(next(iter(self._concrete(tensor).devices())).platform)
