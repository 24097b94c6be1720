"""Runs a program on real TensorFlow, unless the cache knows what it does."""

from __future__ import annotations

import functools
import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from programs.running import TensorFlow
from scratch import REPOSITORY, project

from precision_lint.runtime import environments

CACHE = REPOSITORY / "build" / "generated"
ORIGINAL = "original"

# What the probe recorded, by name, or else the `error` that ended the program.
Observation = dict[str, Any]


@functools.cache
def _python(side: str) -> Path:
    return environments.interpreter(environments.TF28 if side == ORIGINAL else environments.CURRENT)


@functools.cache
def _tensorflow(side: str) -> TensorFlow:
    threads = ("TF_NUM_INTEROP", "TF_NUM_INTRAOP", "OMP_NUM", "OPENBLAS_NUM")
    return TensorFlow(
        _python(side),
        TF_USE_LEGACY_KERAS="1" if side == "keras2" else "0",
        KERAS_BACKEND="tensorflow",
        TF_CPP_MIN_LOG_LEVEL="3",
        **{f"{name}_THREADS": "1" for name in threads},
    )


def observe(files: dict[str, str], arguments: list[str], side: str, cache: Path) -> Observation:
    """Run `main.py` on a target's Keras, or on TensorFlow 2.8 if `side` is `ORIGINAL`."""
    key = json.dumps([files, arguments, side, str(_python(side))], sort_keys=True)
    entry = cache / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    if entry.exists():
        return json.loads(entry.read_text())
    with tempfile.TemporaryDirectory() as folder:
        outcome = _tensorflow(side).run(project(Path(folder), files) / "main.py", arguments)
    if outcome.error:
        seen = {"error": outcome.error}
        if outcome.error.startswith("the process ended"):  # Killed, perhaps by a busy machine.
            return seen
    else:
        seen = outcome.result if outcome.printed else {"error": "nothing was reported"}
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=cache, delete=False) as partial:
        json.dump(seen, partial)
    Path(partial.name).replace(entry)
    return seen
