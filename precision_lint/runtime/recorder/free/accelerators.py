"""Waits for each framework's accelerator, and reads its peak memory."""

from __future__ import annotations

import sys
from typing import Any

from ..bridge import Bridge
from ..patching import find


class Accelerator:
    """This one stands for none."""

    def wait(self) -> None:
        """Return once all the work that has been queued is done."""

    def reset_peak(self) -> None:
        """Leave the warm-up out of the peak, where the framework can."""

    def peak_and_name(self) -> tuple[int | None, str]:
        return None, ""


class _Torch(Accelerator):
    def __init__(self, torch: Any) -> None:
        self._cuda = torch.cuda

    def wait(self) -> None:
        if self._cuda.is_initialized():
            self._cuda.synchronize()

    def reset_peak(self) -> None:
        if self._cuda.is_initialized():
            self._cuda.reset_peak_memory_stats()

    def peak_and_name(self) -> tuple[int | None, str]:
        peak = self._cuda.max_memory_allocated() if self._cuda.is_initialized() else 0
        return (peak, self._cuda.get_device_name()) if peak else (None, "")


class _TensorFlow(Accelerator):
    def __init__(self, tf: Any) -> None:
        self._tf, self._config = tf, tf.config.experimental

    def _gpus(self) -> list[Any]:
        return list(self._tf.config.get_visible_devices("GPU"))

    def wait(self) -> None:
        for synchronise in find(self._tf, "test.experimental.sync_devices"):  # from 2.12
            synchronise()

    def reset_peak(self) -> None:
        if self._gpus():
            self._config.reset_memory_stats("GPU:0")

    def peak_and_name(self) -> tuple[int | None, str]:
        if not (gpus := self._gpus()):
            return None, ""
        name = self._config.get_device_details(gpus[0]).get("device_name", "GPU")
        return self._config.get_memory_info("GPU:0")["peak"], name


class _Jax(Accelerator):
    """Its peak cannot be reset."""

    def __init__(self, jax: Any) -> None:
        self._jax = jax

    def wait(self) -> None:
        self._jax.block_until_ready(self._jax.live_arrays())

    def peak_and_name(self) -> tuple[int | None, str]:
        device = self._jax.local_devices()[0]
        if device.platform == "cpu":
            return None, ""
        return (device.memory_stats() or {}).get("peak_bytes_in_use"), device.device_kind


def of(bridge: Bridge) -> Accelerator:
    kind = {"torch": _Torch, "tensorflow": _TensorFlow, "jax": _Jax}[bridge.backend]
    return kind(sys.modules[bridge.backend])
