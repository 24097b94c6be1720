"""Runs a program on real PyTorch, unless the cache knows what it does."""

from __future__ import annotations

import atexit
import functools
import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from generated.pytorch.generator import Program
from scratch import REPOSITORY, project

from precision_lint.runtime import environments

CACHE = REPOSITORY / "build" / "generated"
_PROBE = Path(__file__).with_name("probe.py")

# What the probe recorded, by name, or else the `error` that ended the program.
Observation = dict[str, Any]


@functools.cache
def _python() -> Path:
    return environments.interpreter(environments.TORCH)


@functools.cache
def _server() -> subprocess.Popen[str]:
    threads = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")}
    server = subprocess.Popen(
        [_python(), "-B", _PROBE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": "", **threads},
    )
    atexit.register(server.communicate)
    return server


def _run(program: Program) -> Observation:
    server = _server()
    assert server.stdin and server.stdout
    with tempfile.TemporaryDirectory() as folder:
        script = project(Path(folder), program.files) / "main.py"
        request = [str(script), program.arguments, program.environment]
        print(json.dumps(request), file=server.stdin, flush=True)
        answer = server.stdout.readline()
    if not answer:
        raise RuntimeError("PyTorch stopped")
    return json.loads(answer)


def observe(program: Program, cache: Path = CACHE) -> Observation:
    key = [program.files, program.command, _PROBE.read_text(), str(_python())]
    entry = cache / f"{hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()}.json"
    if entry.exists():
        return json.loads(entry.read_text())
    seen = _run(program)
    if seen.get("error", "").startswith("the process ended"):  # Killed, perhaps by a busy machine.
        return seen
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=cache, delete=False) as partial:
        json.dump(seen, partial)
    Path(partial.name).replace(entry)
    return seen
