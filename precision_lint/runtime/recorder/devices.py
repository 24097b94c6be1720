"""Puts a run on the device that was asked for, or says why it cannot.

A GPU's driver reads `CUDA_VISIBLE_DEVICES` once, as it starts. A script may set that to pick its
card, so whether there is a GPU is asked in a fork.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import Any, Callable

from .patching import Unable, find, wrap
from .session import Session


def select(session: Session) -> None:
    """The device `any` leaves the choice to the framework."""
    bridge, device = session.bridge, session.job["device"]
    framework = importlib.import_module(bridge.backend)
    questions: dict[str, Callable[[], object]] = {
        "tensorflow": lambda: framework.config.list_physical_devices("GPU"),
        "torch": lambda: framework.cuda.is_available(),
        "jax": lambda: framework.devices()[0].platform == "gpu",
    }
    sees_a_gpu = questions[bridge.backend]
    if device == "cpu":
        sees_a_gpu()  # The driver starts now, with every card hidden, whatever the script sets.
    elif device == "gpu" and not _holds_in_a_fork(sees_a_gpu):
        raise Unable(f"{bridge.framework} sees no GPU")
    elif device == "tpu" and bridge.tf:
        _select_tpu(session, session.job["tpu"])
    elif device == "tpu":
        _select_jax_tpu(framework)


def has_cuda(session: Session) -> bool:
    is_available = importlib.import_module("torch").cuda.is_available
    return session.job["device"] != "cpu" and _holds_in_a_fork(is_available)


def _holds_in_a_fork(question: Callable[[], object]) -> bool:
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if question() else 1)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def _select_jax_tpu(jax: Any) -> None:
    if importlib.util.find_spec("libtpu") is None:
        raise Unable("JAX sees no TPU: libtpu is not installed")
    try:
        jax.config.update("jax_default_device", jax.devices("tpu")[0])
    except (RuntimeError, AssertionError) as error:
        raise Unable(f"JAX sees no TPU: {error}") from error


def _select_tpu(session: Session, name: str | None) -> None:
    tf = session.bridge.tf
    if name == "local" and not tf.config.list_physical_devices("TPU"):
        raise Unable(f"TensorFlow {tf.__version__} sees no TPU on this machine")
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=name)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        strategy = tf.distribute.TPUStrategy(resolver)
    except Exception as error:
        raise Unable(f"cannot reach the TPU {name!r}: {error}") from error
    on_one_core(tf, strategy.extended.worker_devices[0])


def on_one_core(tf: Any, device: str) -> None:
    """A compiled TPU program cannot call the host, so operations go to one core one at a time.

    A `TPUStrategy` runs only compiled functions, so the script gets a strategy for that core.
    """
    tf.config.run_functions_eagerly(True)
    tf.device(device).__enter__()
    for home in find(tf, "distribute", "distribute.experimental"):
        wrap(home, "TPUStrategy", lambda *args, **kwargs: tf.distribute.OneDeviceStrategy(device))
