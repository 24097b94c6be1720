"""The parent's handle on one recorder process."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from precision_lint.runtime.recorder.schema import Job, Runtime
from precision_lint.runtime.results import VerifyError

SERVER = Path(__file__).with_name("recorder") / "server.py"
_KERAS_MAJOR = {"keras2": "2", "keras3": "3", "jax": "3", "torch": "3"}
_FRAMEWORKS = {"jax": "Keras on JAX", "torch": "Keras on PyTorch", "pytorch": "PyTorch"}


class Finished(NamedTuple):
    status: int | None
    """The exit status, or None if the job ran out of time."""
    denied: str
    """Why the system did not allow the job's protection. If so, the script did not run."""
    refused: list[str]
    """The files that the script was kept from writing."""


class Worker:
    """An interpreter for one framework.

    `flavour` is a target, `jax` or `torch` for Keras on those, or any version of TensorFlow:
    `legacy` takes tf-keras if it is installed, and `own` does not.
    """

    def __init__(self, python: Path, flavour: str, device: str) -> None:
        self.python, self.flavour, self.device = python, flavour, device
        self._lock = threading.Lock()
        self._greeting: dict[str, Any] | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In a session of its own, Ctrl-C reaches it only through `close`.
            self._process = subprocess.Popen(
                [python, "-u", SERVER, flavour, *["apart"] * (device != "cpu")],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=_environment(device),
                start_new_session=True,
            )
        except OSError as error:
            raise VerifyError(f"{python}: cannot run it: {error.strerror}") from None

    def runtime(self) -> Runtime:
        """Wait for the import, and check that it gave the right Keras."""
        with self._lock:
            if self._greeting is None:
                self._greeting = self._reply()
        if "error" in self._greeting:
            framework = _FRAMEWORKS.get(self.flavour, "TensorFlow")
            raise VerifyError(f"{self.python} cannot import {framework}: {self._greeting['error']}")
        runtime: Runtime = self._greeting["runtime"]
        if not runtime["keras"].startswith(_KERAS_MAJOR.get(self.flavour, "")):
            needs = "tf-keras" if self.flavour == "keras2" else "Keras 3"
            raise VerifyError(f"{self.python} has Keras {runtime['keras']}; install {needs} there")
        return runtime

    def run(self, job: Job, progress: Callable[[str], None]) -> Finished:
        self.runtime()
        denied, refused = "", []
        with self._lock:
            assert self._process.stdin is not None
            with contextlib.suppress(OSError, ValueError):  # the missing reply reports it
                self._process.stdin.write(json.dumps(job).encode() + b"\n")
            while "status" not in (reply := self._reply(patience=1)):
                if "error" in reply:
                    raise VerifyError(f"{self.python}: {reply['error']}")
                if "refused" in reply:
                    refused.append(reply["refused"])
                denied = reply.get("denied", denied)
                progress(reply.get("progress", ""))
        return Finished(reply["status"], denied, refused)

    def _reply(self, patience: float | None = None) -> dict[str, Any]:
        assert self._process.stdout is not None
        try:
            if not select.select([self._process.stdout], [], [], patience)[0]:
                return {"progress": ""}
            return dict(json.loads(self._process.stdout.readline()))
        except (ValueError, TypeError):
            self._log.seek(0)
            tail = self._log.read().decode(errors="replace").strip()[-500:]
            return {"error": f"the recorder process ended. {tail}".strip()}

    def stop(self) -> None:
        """End the process, which first ends the script that it is running."""
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def close(self) -> None:
        self.stop()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with contextlib.suppress(OSError):
                if stream is not None:
                    stream.close()


def _environment(device: str) -> dict[str, str]:
    env = {
        "TF_CPP_MIN_LOG_LEVEL": "3",
        # Both sides of a folder run share the card.
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        **os.environ,
        # LLVM's OpenMP, as in conda's PyTorch, registers each fork by its process id. In a new
        # namespace the ids repeat, and it aborts.
        "KMP_INIT_AT_FORK": "FALSE",
        "MPLBACKEND": "Agg",
        "PYTHONHASHSEED": "0",
    }
    if device != "any":
        env["JAX_PLATFORMS"] = {"cpu": "cpu", "gpu": "cuda,cpu", "tpu": "tpu,cpu"}[device]
    if device in ("cpu", "tpu"):
        env["CUDA_VISIBLE_DEVICES"] = "-1"
        env["KERAS_TORCH_DEVICE"] = "cpu"  # Otherwise Keras takes Apple's GPU.
    return env
