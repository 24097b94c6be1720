"""Writes the package's `signatures.jsonl` by probing the current TensorFlow: `make signatures`."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from precision_lint.frameworks.keras import signatures
from precision_lint.runtime import environments

SCOPES = ("keras3", "tf", "keras2")


def probed(scope, *names):
    legacy = {"TF_USE_LEGACY_KERAS": str(int(scope == "keras2")), "TF_CPP_MIN_LOG_LEVEL": "3"}
    python = environments.interpreter(environments.CURRENT)
    command = [python, Path(__file__).with_name("probe.py"), scope, *names]
    env = {**os.environ, **legacy, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    return dict(map(json.loads, done.stdout.splitlines()))


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        tables = dict(zip(SCOPES, pool.map(probed, SCOPES), strict=True))
    rows = ([scope, name, entry] for scope in SCOPES for name, entry in tables[scope].items())
    signatures.DATA.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
