"""Puts a run on the device that was asked for, or says why it cannot."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

from .bridge import Bridge
from .patching import Unable, find


def select(bridge: Bridge, device: str, tpu: str | None) -> None:
    """The device `any` leaves the choice to the framework."""
    if device == "any":
        return
    if bridge.backend == "jax":
        _select_jax(device)
    elif bridge.backend == "torch":
        if device != "cpu" and not importlib.import_module("torch").cuda.is_available():
            raise Unable(f"{bridge.framework} sees no {device.upper()}")
    else:
        _select_tensorflow(bridge, device, tpu)


def _select_tensorflow(bridge: Bridge, device: str, tpu: str | None) -> None:
    tf = bridge.tf
    for enable in find(tf, "config.experimental.enable_tensor_float_32_execution"):
        enable(False)
    if device == "gpu" and not tf.config.list_physical_devices("GPU"):
        raise Unable(f"{bridge.framework} sees no GPU")
    if device == "tpu":
        _select_tpu(tf, tpu)


def _select_jax(device: str) -> None:
    if device == "tpu" and importlib.util.find_spec("libtpu") is None:
        raise Unable("JAX sees no TPU: libtpu is not installed")
    jax = importlib.import_module("jax")
    try:
        jax.config.update("jax_default_device", jax.devices(device)[0])
    except (RuntimeError, AssertionError) as error:
        raise Unable(f"JAX sees no {device.upper()}: {error}") from error


def _select_tpu(tf: Any, name: str | None) -> None:
    if name == "local" and not tf.config.list_physical_devices("TPU"):
        raise Unable(f"TensorFlow {tf.__version__} sees no TPU on this machine")
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=name)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        strategy = tf.distribute.TPUStrategy(resolver)
    except Exception as error:
        raise Unable(f"cannot reach the TPU {name!r}: {error}") from error
    # A compiled TPU program cannot call the host, so operations go to one core one at a time.
    tf.config.run_functions_eagerly(True)
    tf.device(strategy.extended.worker_devices[0]).__enter__()
