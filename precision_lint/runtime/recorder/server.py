"""Imports the framework once, then runs each job from standard input in a fork of itself.

Started by path as `python server.py FLAVOUR [apart]`, since precision-lint is not installed here.
Each request and each reply is one line of JSON.

With `apart` this process never imports the framework, and each fork does. A fork cannot use an
accelerator that its parent has opened, and only one process can hold a TPU.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import importlib.util
import json
import os
import select
import signal
import sys
import time
import traceback
from typing import Any, Callable, Iterator

PACKAGE = "precision_lint_recorder"


def _load(name: str) -> Any:
    if PACKAGE not in sys.modules:
        folder = os.path.dirname(os.path.abspath(__file__))
        sys.path[:] = [p for p in sys.path if os.path.realpath(p) != os.path.realpath(folder)]
        spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(folder, "__init__.py"))
        assert spec is not None
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{PACKAGE}.{name}")


@contextlib.contextmanager
def _without_keras_settings() -> Iterator[None]:
    """Importing Keras creates ~/.keras/keras.json if it may, and no run protects files yet."""
    importing = True

    def audit(event: str, args: tuple[Any, ...]) -> None:
        creates = event == "os.mkdir" or (event == "open" and args[2] & os.O_CREAT)
        if importing and creates and str(args[0]).endswith((".keras", "keras.json")):
            raise PermissionError(args[0])

    sys.addaudithook(audit)
    try:
        yield
    finally:
        importing = False


@_without_keras_settings()
def _import_framework(flavour: str) -> Any:
    if flavour == "pytorch":
        return _load("pytorch.bridge").PyTorchBridge()
    legacy = flavour in ("legacy", "keras2") and importlib.util.find_spec("tf_keras") is not None
    os.environ["TF_USE_LEGACY_KERAS"] = "1" if legacy else "0"
    os.environ["KERAS_BACKEND"] = flavour if flavour in ("jax", "torch") else "tensorflow"
    if flavour == "jax":
        return _load("keras.on_jax").JaxBridge()
    if flavour == "torch":
        return _load("keras.on_torch").TorchBridge()
    return _load("keras.on_tensorflow").TensorFlowBridge()


def _start(job: dict[str, Any], bridge: Callable[[], Any], replies: int) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)  # so that whatever the script starts can be ended with it
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            log = os.open(job["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            os.dup2(log, 1)
            os.dup2(log, 2)
            try:
                _load("protection").enter(job)
            except OSError as error:
                _reply(replies, {"denied": error.strerror or str(error)})
            else:
                _load("script").run(job, bridge(), replies)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)
    return pid


def _supervise(pid: int, timeout: float) -> dict[str, Any]:
    deadline, processes = time.monotonic() + timeout, _load("processes")
    try:
        while time.monotonic() < deadline:
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return {"status": processes.exit_status(status)}
            if select.select([0], [], [], 0.02)[0]:  # only when the parent has gone
                sys.exit(1)
        return {"status": None}
    finally:
        processes.end_descendants(pid)


def _reply(replies: int, message: object) -> None:
    os.write(replies, json.dumps(message).encode() + b"\n")


def _greeting(bridge: Callable[[], Any]) -> dict[str, Any]:
    try:
        _load("script")
        return {"runtime": _load("session").runtime(bridge())}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def main(flavour: str, apart: str = "") -> None:
    replies = os.dup(1)
    os.dup2(2, 1)
    bridge = functools.lru_cache(None)(functools.partial(_import_framework, flavour))
    reply = functools.partial(_reply, replies)
    if not apart:
        reply(_greeting(bridge))
    elif (pid := os.fork()) == 0:
        reply(_greeting(bridge))
        return
    elif os.waitpid(pid, 0)[1]:
        return
    gc.freeze()  # or each fork would walk, and so copy, all of the framework's objects
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    _load("processes").adopt_orphans()
    for line in iter(sys.stdin.readline, ""):
        job = json.loads(line)
        reply(_supervise(_start(job, bridge, replies), job["timeout"]))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)  # unloading TensorFlow takes seconds
