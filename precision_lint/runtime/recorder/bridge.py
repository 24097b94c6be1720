"""Carries values between the framework's tensors and NumPy code on the host."""

from __future__ import annotations

import abc
import os
from typing import Any, Callable, List

from .archive import Array

Exchange = Callable[[List[Array]], List[Array]]
HALF = ("float16", "bfloat16")


def dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "name", dtype)).rpartition(".")[2]  # PyTorch's have a prefix


def is_float(value: Any) -> bool:
    return "float" in dtype_name(value.dtype)


class Bridge(abc.ABC):
    """One backend. Half-precision values reach the host as float32."""

    keras: Any  # None where the script uses PyTorch itself
    tf: Any = None
    backend: str  # as Keras 3 names it
    framework: str

    @property
    def keras3(self) -> bool:
        return hasattr(self.keras, "ops")

    def make_observable(self) -> None:
        """Have float32 mean float32, and not TF32. No device has been opened yet."""
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"

    @abc.abstractmethod
    def observe(self, callback: Callable[[list[Array]], object], tensors: list[Any]) -> None:
        """Call back with the values of `tensors` each time they are computed."""

    @abc.abstractmethod
    def exchange(self, callback: Exchange, tensors: list[Any]) -> list[Any]:
        """As `observe`, but return the callback's arrays as tensors like the given ones."""

    @abc.abstractmethod
    def to_numpy(self, tensor: Any) -> Array:
        """The value of a tensor that has been computed."""

    def view(self, tensor: Any) -> Array | None:
        """The value of a tensor, only to be read, or None if it is in a graph."""
        return self.to_numpy(tensor)

    @abc.abstractmethod
    def are_finite(self, tensors: list[Any]) -> Any:
        """One tensor, with a boolean for each of these."""

    @abc.abstractmethod
    def is_tensor(self, value: Any) -> bool: ...

    @abc.abstractmethod
    def flatten(self, structure: Any) -> list[Any]: ...

    @abc.abstractmethod
    def pack(self, structure: Any, leaves: list[Any]) -> Any: ...

    @abc.abstractmethod
    def constant(self, value: Any) -> Any:
        """`value` as a float32 tensor."""

    @abc.abstractmethod
    def stop_gradient(self, tensor: Any) -> Any: ...

    @abc.abstractmethod
    def copies(self, variable: Any) -> list[Any]:
        """The plain variables behind a Keras variable, one for each replica that has its own."""

    @abc.abstractmethod
    def read(self, copy: Any) -> Any:
        """The value of one of `copies`, never cast to a layer's compute dtype."""

    @abc.abstractmethod
    def device(self, tensor: Any) -> str:
        """`cpu`, `gpu` or `tpu`."""

    def tracing(self) -> bool:
        """Whether operations are being put in a graph, to run later."""
        return False

    def is_at_hand(self, tensor: Any) -> bool:
        """Whether it can be used here, as one from the body of a graph's loop cannot."""
        return True

    def supported(self) -> bool:
        return True

    def replica(self) -> int:
        return 0

    def is_symbolic(self, inputs: Any) -> bool:
        """Whether a layer that is called with `inputs` only works out its shapes."""
        if self.keras3 and self.keras.src.backend.common.global_state.get_global_attribute(
            "symbolic_scope"
        ):
            return True
        return any(
            type(leaf).__name__.endswith("KerasTensor") or hasattr(leaf, "_keras_history")
            for leaf in self.flatten(inputs)
        )


class EagerBridge(Bridge):
    """A back end of Keras 3 that runs each operation as it is reached."""

    @abc.abstractmethod
    def like(self, array: Array, tensor: Any) -> Any:
        """The array, with the tensor's dtype and device."""

    def observe(self, callback: Callable[[list[Array]], object], tensors: list[Any]) -> None:
        callback([self.to_numpy(tensor) for tensor in tensors])

    def exchange(self, callback: Exchange, tensors: list[Any]) -> list[Any]:
        arrays = callback([self.to_numpy(tensor) for tensor in tensors])
        return list(map(self.like, arrays, tensors))

    def flatten(self, structure: Any) -> list[Any]:
        return list(self.keras.tree.flatten(structure))

    def pack(self, structure: Any, leaves: list[Any]) -> Any:
        return self.keras.tree.pack_sequence_as(structure, leaves)

    def constant(self, value: Any) -> Any:
        return self.keras.ops.cast(self.keras.ops.convert_to_tensor(value), "float32")

    def are_finite(self, tensors: list[Any]) -> Any:
        ops = self.keras.ops
        return ops.stack([ops.all(ops.isfinite(tensor)) for tensor in tensors])

    def copies(self, variable: Any) -> list[Any]:
        return [variable]

    def read(self, copy: Any) -> Any:
        autocast, copy._autocast = copy._autocast, False
        try:
            return copy.value
        finally:
            copy._autocast = autocast
