"""Keras 2 and 3, with the TensorFlow around them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from precision_lint.frameworks.base import Framework, StaleEntry
from precision_lint.frameworks.keras import words

if TYPE_CHECKING:
    from precision_lint.config.targets import MinVersion as MinVersion
    from precision_lint.editing.draft import Draft, Homes, Syntax
    from precision_lint.frameworks.running import Running
    from precision_lint.interpreter.facts import Facts
    from precision_lint.interpreter.machine import Machine
    from precision_lint.interpreter.semantics import Semantics
    from precision_lint.interpreter.semantics import Vocabulary as Vocabulary
    from precision_lint.source.document import Document
    from precision_lint.tensors.dtypes import PolicyRef
    from precision_lint.training.faults import Training
    from precision_lint.workspace.modules import Module, Site
    from precision_lint.workspace.workspace import Workspace


class Keras(Framework):
    vocabulary, title, has_targets = words.VOCABULARY, "Keras", True

    def semantics(self, vm: Machine) -> Semantics:
        from precision_lint.frameworks.keras.semantics import KerasSemantics

        return KerasSemantics(vm)

    def syntax(self, draft: Draft) -> Syntax:
        from precision_lint.frameworks.keras.casting import KerasSyntax

        return KerasSyntax(draft)

    def training(self, facts: Facts) -> Training:
        from precision_lint.frameworks.keras.scaling_faults import KerasTraining

        return KerasTraining(facts)

    def running(self) -> Running:
        from precision_lint.frameworks.keras.running import KerasRunning

        return KerasRunning()

    def modes_in(self, module: Module) -> Iterable[PolicyRef]:
        return words.modes_in(module)

    def stale_entries(self, config: Document) -> Iterable[StaleEntry]:
        from precision_lint.frameworks.keras.saved_config import stale_entries

        return stale_entries(config)

    def helper_homes(
        self, facts: Facts, uses: Iterable[tuple[str, Site]], editable: Collection[Path]
    ) -> Homes:
        from precision_lint.frameworks.keras.helper_placement import chosen

        return chosen(facts, uses, editable)

    def evidence(self, workspace: Workspace, paths: Collection[Path]) -> float:
        """Keras may run on PyTorch, and a PyTorch program may log through TensorFlow."""
        imported = workspace.packages_in(paths)
        if imported & {"keras", "tf_keras"} or any(_names_tf_keras(workspace, p) for p in paths):
            return 2
        return 0.5 if "tensorflow" in imported else 0


def _names_tf_keras(workspace: Workspace, path: Path) -> bool:
    if not workspace.has_word(path, "keras"):
        return False
    names = {f"{each.module}.{each.member}." for each in workspace.outline(path).imports}
    if any(name.startswith("tensorflow.") and ".keras." in name for name in names):
        return True
    return not workspace.module(path).chains.isdisjoint(("tf.keras", "tensorflow.keras"))
