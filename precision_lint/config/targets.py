"""Chooses the Keras that each file is meant for, and says why."""

from __future__ import annotations

import ast
from collections.abc import Set
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from precision_lint.config.settings import Settings, Target
from precision_lint.source.document import SourceError
from precision_lint.source.loading import load

NEEDS: dict[Target, str] = {
    "keras2": "TensorFlow 2.4 to 2.15, or tf-keras with TF_USE_LEGACY_KERAS=1",
    "keras3": "Keras 3, which TensorFlow 2.16 and later install",
}


class Choice(NamedTuple):
    """A target, and the reason for it, worded to follow "because"."""

    target: Target
    reason: str


class Targets:
    """The first of these decides: the settings, the file, requirements, the environment."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def given(self, proof: Choice | None) -> Choice:
        """The target for a file that proves this much."""
        if self._settings.target:
            return Choice(self._settings.target, self._settings.target_origin or "it was asked for")
        return proof or self._project

    def choose(self, path: Path, data: bytes) -> Choice:
        """The target for a file that has not been parsed."""
        try:
            return self.given(proof_in(load(path, data).parse(), _TELLING))
        except SourceError:
            return self.given(None)

    @cached_property
    def _project(self) -> Choice:
        from precision_lint.config import dependencies

        root = self._settings.root
        found = dependencies.required(root) or dependencies.installed(root)
        return Choice(*found) if found else Choice("keras2", "nothing names a version of Keras")


_TELLING = frozenset({"tf_keras", "TF_USE_LEGACY_KERAS", "ops"})


def proof_in(tree: ast.Module, words: Set[str]) -> Choice | None:
    """The one target that code needs outside any `if` or `try` that could guard it."""
    found: set[Choice | None] = set()
    pending: list[ast.AST] = [tree] if words & _TELLING else []
    only_imports = words & _TELLING == {"tf_keras"}
    for node in pending:
        found.add(_needs(node))
        guards = isinstance(node, ast.If) and "__name__" not in ast.dump(node.test)
        if not guards and not isinstance(node, ast.Try):
            pending += getattr(node, "body", ()) if only_imports else ast.iter_child_nodes(node)
    choices = sorted(choice for choice in found if choice)
    return choices[0] if len({choice.target for choice in choices}) == 1 else None


def _needs(node: ast.AST) -> Choice | None:
    names = []
    if isinstance(node, ast.Import | ast.ImportFrom):
        home = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
        names = [f"{home}{alias.name}." for alias in node.names]
        if any(name.startswith("tf_keras.") for name in names):
            return Choice("keras2", "the file imports tf_keras")
    elif isinstance(node, ast.Attribute) and node.attr == "ops":
        names = [f"{ast.unparse(node)}."]
    if any(n.startswith(("keras.ops.", "tf.keras.ops.", "tensorflow.keras.ops.")) for n in names):
        return Choice("keras3", "the file uses keras.ops")
    match node:
        case ast.Assign([ast.Subscript(_, ast.Constant(key))], ast.Constant(value)) | ast.Call(
            ast.Attribute(_, "setdefault"), [ast.Constant(key), ast.Constant(value)]
        ) if key == "TF_USE_LEGACY_KERAS" and value in ("1", "true", "True"):
            return Choice("keras2", "the file sets TF_USE_LEGACY_KERAS")
    return None
