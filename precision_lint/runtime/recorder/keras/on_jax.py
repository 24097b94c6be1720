"""Keras 3 on JAX, run operation by operation so that every value is at hand."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from ..archive import Array
from ..bridge import HALF, EagerBridge


class JaxBridge(EagerBridge):
    backend = "jax"

    def __init__(self) -> None:
        self._jax = importlib.import_module("jax")
        self.keras = importlib.import_module("keras")
        self.framework = f"JAX {self._jax.__version__}"

    def make_observable(self) -> None:
        super().make_observable()
        self._jax.config.update("jax_disable_jit", True)
        self._jax.config.update("jax_default_matmul_precision", "highest")

    def _concrete(self, tensor: Any) -> Any:
        while isinstance(tensor, self._jax.core.Tracer):  # under jax.grad
            tensor = tensor.primal
        return tensor

    def to_numpy(self, tensor: Any) -> Array:
        array = np.array(self._concrete(tensor))
        return array.astype("float32") if array.dtype.name in HALF else array

    def like(self, array: Array, tensor: Any) -> Any:
        return self._jax.numpy.asarray(array, tensor.dtype)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self._jax.Array)

    def stop_gradient(self, tensor: Any) -> Any:
        return self._jax.lax.stop_gradient(tensor)

    def device(self, tensor: Any) -> str:
        return str(next(iter(self._concrete(tensor).devices())).platform)
