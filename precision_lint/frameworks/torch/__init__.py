"""PyTorch, with Apex."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from precision_lint.frameworks.base import Framework
from precision_lint.frameworks.base import StaleEntry as StaleEntry
from precision_lint.frameworks.torch import modes, words

if TYPE_CHECKING:
    from precision_lint.config.targets import MinVersion
    from precision_lint.editing.draft import Draft, Syntax
    from precision_lint.editing.draft import Homes as Homes
    from precision_lint.frameworks.running import Running
    from precision_lint.interpreter.facts import Facts as Facts
    from precision_lint.interpreter.machine import Machine
    from precision_lint.interpreter.semantics import Semantics
    from precision_lint.interpreter.semantics import Vocabulary as Vocabulary
    from precision_lint.source.document import Document as Document
    from precision_lint.tensors.dtypes import PolicyRef
    from precision_lint.training.faults import Training as Training
    from precision_lint.workspace.modules import Module
    from precision_lint.workspace.modules import Site as Site
    from precision_lint.workspace.workspace import Workspace

_BUILT_ON_IT = frozenset({"torchvision", "torchaudio", "timm", "lightning", "pytorch_lightning"})
_USUALLY_ON_IT = frozenset({"transformers", "accelerate", "diffusers", "peft", "trl"})
"""Some of these have had TensorFlow models too, so any sign of Keras outweighs them."""


class Torch(Framework):
    vocabulary, title = words.VOCABULARY, "PyTorch"

    def semantics(self, vm: Machine) -> Semantics:
        from precision_lint.frameworks.torch.semantics import TorchSemantics

        return TorchSemantics(vm)

    def syntax(self, draft: Draft) -> Syntax:
        from precision_lint.frameworks.torch.spelling import TorchSyntax

        return TorchSyntax(draft)

    def running(self) -> Running:
        from precision_lint.frameworks.torch.running import TorchRunning

        return TorchRunning()

    def modes_in(self, module: Module) -> Iterable[PolicyRef]:
        return modes.in_code(module)

    def modes_in_config(self, config: object) -> Iterable[tuple[str, str]]:
        return modes.in_config(config)

    def evidence(self, workspace: Workspace, paths: Collection[Path]) -> float:
        imported = workspace.packages_in(paths)
        if imported & (words.VOCABULARY.packages | _BUILT_ON_IT):
            return 1.0
        return 0.1 if imported & _USUALLY_ON_IT else 0.0

    def min_versions(self, workspace: Workspace) -> Sequence[MinVersion | None]:
        return [workspace.targets.torch]
