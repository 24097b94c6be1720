"""Run scripts on real TensorFlow, without importing it anew for each."""

from __future__ import annotations

import atexit
import functools
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from precision_lint.runtime import environments

TARGETS = ("keras2", "keras3")


@dataclass(frozen=True)
class Outcome:
    printed: str
    error: str | None

    @property
    def result(self) -> Any:
        """The JSON on the last line of a script that ran to its end."""
        assert self.error is None, self.error
        return json.loads(self.printed.splitlines()[-1])


class TensorFlow:
    """One interpreter with TensorFlow loaded. Its scripts can import `observer`."""

    def __init__(self, python: Path, **variables: str) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._server = subprocess.Popen(
            [python, "-B", Path(__file__).with_name("fork_server.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "", **variables},
        )
        atexit.register(self._close)

    def run(self, script: Path, arguments: Sequence[str] = ()) -> Outcome:
        assert self._server.stdin and self._server.stdout
        print(json.dumps([str(script), list(arguments)]), file=self._server.stdin, flush=True)
        answer = self._server.stdout.readline()
        if not answer:
            self._log.seek(0)
            raise RuntimeError(f"TensorFlow stopped:\n{self._log.read()[-2000:]}")
        return Outcome(**json.loads(answer))

    def _close(self) -> None:
        self._server.communicate()
        self._log.close()


@functools.cache
def current(target: str) -> TensorFlow:
    """Current TensorFlow, with `tf.keras` standing for the target's Keras."""
    python = environments.interpreter(environments.CURRENT)
    return TensorFlow(python, TF_USE_LEGACY_KERAS="1" if target == "keras2" else "0")


@functools.cache
def old(version: str) -> TensorFlow:
    environment = {"2.3": environments.TF23, "2.8": environments.TF28}[version]
    return TensorFlow(environments.interpreter(environment))
