"""What a framework is to the rest of the program: one object, with a default for most of it.

    class Lib(Framework):
        vocabulary = Vocabulary(name="lib", packages=frozenset({"lib"}), ...)

        def semantics(self, vm):    what its functions do with dtypes
        def syntax(self, draft):    how a cast is written

    frameworks.register(Lib())

That is enough for the shared rules and their fixes. Each method imports its code when it is first
called, since most runs need only one framework, and many need no fix.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from precision_lint.config.targets import MinVersion
    from precision_lint.editing.draft import Draft, Homes, Syntax
    from precision_lint.frameworks.running import Running
    from precision_lint.interpreter.facts import Facts
    from precision_lint.interpreter.machine import Machine
    from precision_lint.interpreter.semantics import Semantics, Vocabulary
    from precision_lint.source.document import Document
    from precision_lint.tensors.dtypes import PolicyRef
    from precision_lint.training.faults import Training
    from precision_lint.workspace.modules import Module, Site
    from precision_lint.workspace.workspace import Workspace


class StaleEntry(NamedTuple):
    """Something at `text[start:end]` of a saved config that the framework no longer loads."""

    start: int
    end: int
    message: str
    help: str


class Framework(ABC):
    vocabulary: Vocabulary
    title: str
    has_targets = False
    """Whether `--target` chooses between its versions."""

    @property
    def name(self) -> str:
        return self.vocabulary.name

    @abstractmethod
    def semantics(self, vm: Machine) -> Semantics: ...

    @abstractmethod
    def syntax(self, draft: Draft) -> Syntax: ...

    def training(self, facts: Facts) -> Training:
        """Its faults of loss scaling. By default, the order of the training events shows them."""
        from precision_lint.training.faults import Training

        return Training(facts)

    def running(self) -> Running | None:
        """How its scripts are run, if they can be."""
        return None

    def evidence(self, workspace: Workspace, paths: Collection[Path]) -> float:
        """How surely these files are written for it: 1 for an import, and 0 without any."""
        return float(not self.vocabulary.packages.isdisjoint(workspace.packages_in(paths)))

    def min_versions(self, workspace: Workspace) -> Sequence[MinVersion | None]:
        """For the summary, its lowest version that the project allows. None if it names none."""
        return ()

    def modes_in(self, module: Module) -> Iterable[PolicyRef]:
        """The modes that a module may set for whole models."""
        return ()

    def modes_in_config(self, config: object) -> Iterable[tuple[str, str]]:
        """The modes that the data of a trainer's config file sets, each with the key that does."""
        return ()

    def stale_entries(self, config: Document) -> Iterable[StaleEntry]:
        """Raises `SourceError` if the config cannot be read."""
        return ()

    def helper_homes(
        self, facts: Facts, uses: Iterable[tuple[str, Site]], editable: Collection[Path]
    ) -> Homes:
        """Where to define the helpers that several fixes use, if not beside each use."""
        return {}
