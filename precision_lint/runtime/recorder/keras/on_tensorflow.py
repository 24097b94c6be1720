"""The TensorFlow backend. Graphs stay graphs: the host is reached by `tf.numpy_function`."""

from __future__ import annotations

import importlib
from typing import Any, Callable

import numpy as np

from ..archive import Array
from ..bridge import HALF, Bridge, Exchange
from ..patching import find, inside


class TensorFlowBridge(Bridge):
    backend = "tensorflow"

    def __init__(self) -> None:
        self.tf = importlib.import_module("tensorflow")
        self.keras = self.tf.keras
        if self.keras3:
            self.keras = importlib.import_module("keras")
        self.framework = f"TensorFlow {self.tf.__version__}"

    def make_observable(self) -> None:
        super().make_observable()
        for enable in find(self.tf, "config.experimental.enable_tensor_float_32_execution"):
            enable(False)

    def observe(self, callback: Callable[[list[Array]], object], tensors: list[Any]) -> None:
        def call(*arrays: Array) -> None:
            callback([np.array(array) for array in arrays])

        if self.tracing():
            self.tf.numpy_function(call, self._widen(tensors), [])
        else:
            call(*map(self.to_numpy, tensors))

    def exchange(self, callback: Exchange, tensors: list[Any]) -> list[Any]:
        def call(*arrays: Array) -> list[Array]:
            given = [np.array(array) for array in arrays]
            return [np.asarray(new, old.dtype) for new, old in zip(callback(given), given)]

        if not tensors:
            return []
        if self.tracing():
            wide = self._widen(tensors)
            results = self.tf.nest.flatten(
                self.tf.numpy_function(call, wide, [tensor.dtype for tensor in wide])
            )
            for result, tensor in zip(results, tensors):
                result.set_shape(tensor.shape)
        else:
            results = [self.tf.constant(array) for array in call(*map(self.to_numpy, tensors))]
        with inside("recording"):
            return [self._cast(result, tensor.dtype) for result, tensor in zip(results, tensors)]

    def to_numpy(self, tensor: Any) -> Array:
        with inside("recording"):
            (wide,) = self._widen([tensor])
            return np.asarray(wide.numpy(), object if wide.dtype.name == "string" else None)

    def view(self, tensor: Any) -> Array | None:
        return np.asarray(tensor._numpy_internal()) if hasattr(tensor, "_numpy") else None

    def are_finite(self, tensors: list[Any]) -> Any:
        tf = self.tf
        return tf.stack([tf.reduce_all(tf.math.is_finite(t)) for t in self._widen(tensors)])

    def _widen(self, tensors: list[Any]) -> list[Any]:
        return [
            self.tf.stop_gradient(self._cast(t, self.tf.float32) if t.dtype.name in HALF else t)
            for t in tensors
        ]

    def _cast(self, tensor: Any, dtype: Any) -> Any:
        return tensor if tensor.dtype == dtype else self.tf.cast(tensor, dtype)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self.tf.Tensor) and value.dtype.name not in ("variant", "resource")

    def flatten(self, structure: Any) -> list[Any]:
        leaves: list[Any] = self.tf.nest.flatten(structure, expand_composites=True)
        return leaves

    def pack(self, structure: Any, leaves: list[Any]) -> Any:
        return self.tf.nest.pack_sequence_as(structure, leaves, expand_composites=True)

    def constant(self, value: Any) -> Any:
        return self.tf.cast(self.tf.convert_to_tensor(value), "float32")

    def stop_gradient(self, tensor: Any) -> Any:
        return self.tf.stop_gradient(tensor)

    def copies(self, variable: Any) -> list[Any]:
        # Keras 3's variable, Keras 2's AutoCastVariable, CentralStorageStrategy's variable
        for wrapper in ("_value", "_variable", "_v"):
            variable = getattr(variable, "__dict__", {}).get(wrapper, variable)
        return list(getattr(variable, "_values", [variable]))

    def read(self, copy: Any) -> Any:
        return copy.read_value()

    def device(self, tensor: Any) -> str:
        return str(self.tf.DeviceSpec.from_string(tensor.device).device_type).lower()

    def tracing(self) -> bool:
        return not self.tf.executing_eagerly()

    def is_at_hand(self, tensor: Any) -> bool:
        if hasattr(tensor, "_numpy"):
            return True
        return self.tracing() and tensor.graph is self.tf.compat.v1.get_default_graph()

    def supported(self) -> bool:
        return bool(self.tf.compat.v1.executing_eagerly_outside_functions())

    def replica(self) -> int:
        replica_context = self.tf.distribute.get_replica_context()
        if replica_context is None or replica_context.num_replicas_in_sync == 1:
            return 0
        number = replica_context._replica_id_in_sync_group
        return int(self.tf.get_static_value(number) if self.tf.is_tensor(number) else number)

    def is_symbolic(self, inputs: Any) -> bool:
        graphs = [getattr(leaf, "graph", None) for leaf in self.tf.nest.flatten(inputs)]
        if self.tracing():
            graphs.append(self.tf.compat.v1.get_default_graph())
        names = {getattr(graph, "name", "") for graph in graphs}
        if any(name.startswith(("keras_graph", "build_graph", "scratch_graph")) for name in names):
            return True
        return super().is_symbolic(inputs)
