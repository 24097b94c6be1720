"""Scratch projects, and the command run in them as a user would run it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent

# Prefix for a command that must obey file permissions, which root overrides by a capability.
WITHOUT_OVERRIDE = (
    ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    if os.geteuid() == 0
    else []
)

LEGACY = """\
import tensorflow as tf

tf.keras.mixed_precision.experimental.set_policy("mixed_float16")
"""
MIGRATED = LEGACY.replace("experimental.set_policy", "set_global_policy")

# The scale is set in one file and governs the optimizer in the other.
SPLIT = {
    "precision.py": """\
from tensorflow.keras.mixed_precision import experimental as mp


def configure():
    mp.set_policy(mp.Policy("mixed_float16", loss_scale=128))
""",
    "train.py": """\
import tensorflow as tf

from precision import configure

configure()
model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
model.compile(optimizer=tf.keras.optimizers.SGD(0.1), loss="mse")
""",
}

# The policy is set in one file and makes a finding of the output in the other.
GOVERNED = {
    "main.py": """\
import tensorflow as tf

from network import build

tf.keras.mixed_precision.set_global_policy("mixed_float16")
model = build()
model.compile(optimizer="adam", loss="categorical_crossentropy")
""",
    "network.py": """\
import tensorflow as tf


def build():
    return tf.keras.Sequential([tf.keras.layers.Dense(3, activation="softmax")])
""",
}


def project(root: Path, files: Mapping[str, str | bytes], config: str | None = None) -> Path:
    """Write files below `root`, with a `pyproject.toml` that holds `config`."""
    table = "" if config is None else f"[tool.precision-lint]\n{config}\n"
    for name, content in {"pyproject.toml": table, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def notebook(*cells: str, **dump: Any) -> bytes:
    """A notebook as Jupyter saves it. A cell that starts with `md:` is Markdown."""
    entries: list[dict[str, object]] = [
        {
            "cell_type": "markdown" if cell.startswith("md:") else "code",
            "metadata": {},
            "source": cell.splitlines(keepends=True),
        }
        for cell in cells
    ]
    content = {"cells": entries, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return (json.dumps(content, **{"indent": 1, "ensure_ascii": False, **dump}) + "\n").encode()


def environment(**extra: str) -> dict[str, str]:
    """This environment with its scripts on the path, and without colour or Git settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") and "COLOR" not in k}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**kept, "PATH": path, "GIT_CONFIG_GLOBAL": os.devnull, **extra}


def execute(
    command: Sequence[str], folder: Path, stdin: str = "", **extra: str
) -> subprocess.CompletedProcess[str]:
    """Run a program and capture what it prints."""
    return subprocess.run(
        command,
        cwd=folder,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env=environment(**extra),
        check=False,
    )


def lint(
    folder: Path, *arguments: str, stdin: str = "", **extra: str
) -> subprocess.CompletedProcess[str]:
    """Run `precision-lint`."""
    return execute([sys.executable, "-m", "precision_lint", *arguments], folder, stdin, **extra)


def findings(folder: Path, *arguments: str) -> list[tuple[str, int, str]]:
    """The file name, row and code of each finding."""
    result = lint(folder, "--output-format=json", *arguments)
    assert result.returncode in (0, 1), result.stderr
    return [
        (Path(found["filename"]).name, found["location"]["row"], found["code"])
        for found in json.loads(result.stdout)
    ]


def git(folder: Path, *arguments: str) -> str:
    """Run Git, and expect it to succeed."""
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    result = execute(["git", *identity, *arguments], folder)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def fixture_cases() -> dict[str, dict[str, bytes]]:
    """The files of each fixture before its fix, by `RULE/CASE`."""
    cases = {}
    for case in sorted((REPOSITORY / "tests" / "fixtures").glob("*/*")):
        if (case / "before").is_dir():
            base, files = case / "before", (case / "before").rglob("*")
        else:
            base, files = case, case.glob("before.*")
        contents = {
            file.relative_to(base).as_posix(): file.read_bytes()
            for file in sorted(files)
            if file.is_file() and "__pycache__" not in file.parts
        }
        if contents:
            cases[f"{case.parent.name}/{case.name}"] = contents
    return cases
