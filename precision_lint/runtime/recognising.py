"""Tells from a program's imports whether it is written for PyTorch itself, or for Keras."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Final

from precision_lint.config.settings import Settings
from precision_lint.frameworks.catalogue import PACKAGES
from precision_lint.runtime.programs import Program
from precision_lint.workspace.workspace import Workspace

PYTORCH: Final = "pytorch"
"""The target of such a program, and the flavour of the worker that runs it."""

_TORCH = {"torch", "torchvision", "torchaudio", "timm", "lightning", "pytorch_lightning", "apex"}


def is_pytorch(program: Program) -> bool:
    """The script and what it imports decide. If they name no framework, the whole project does."""
    workspace = Workspace(Settings(program.root, cache=False), PACKAGES)
    workspace.refresh([program.script], {path: data or b"" for path, data in program.changes})
    for paths in (workspace.reached_from([program.script]), workspace.digests):
        names = _packages(workspace, paths)
        if names & {"keras", "tf_keras"}:  # which may run on PyTorch
            return False
        if names & {*_TORCH, "tensorflow"}:
            return bool(names & _TORCH)
    return False


def _packages(workspace: Workspace, paths: Iterable[Path]) -> set[str]:
    """Those that the files import. `tf.keras` counts as `keras`."""
    found = set()
    for path in paths:
        imports = [each for each in workspace.outline(path).imports if not each.level]
        names = {f"{each.module}.{each.member}" for each in imports}
        found |= {name.partition(".")[0] for name in names}
        if "keras" in workspace.words(path):
            names |= workspace.module(path).chains
        if any(name.split(".")[:2] in (["tf", "keras"], ["tensorflow", "keras"]) for name in names):
            found.add("keras")
    return found
