"""Chooses the Keras that each file is meant for and the project's lowest PyTorch, and says why."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from precision_lint.config import dependencies
from precision_lint.config.discovery import project_files
from precision_lint.config.evidence import Evidence, gather
from precision_lint.config.settings import Settings, Target
from precision_lint.config.version_evidence import (
    SETS_VARIABLE,
    TARGET_OF,
    Choice,
    proof_by,
    signals_in,
)

__all__ = ["NEEDS", "Choice", "MinVersion", "Targets"]

NEEDS: dict[Target, str] = {
    "keras2": "TensorFlow 2.4 to 2.15, or tf-keras with TF_USE_LEGACY_KERAS=1",
    "keras3": "Keras 3, which TensorFlow 2.16 and later install",
}


class MinVersion(NamedTuple):
    """The lowest version, and the reason for it, worded to follow "because"."""

    version: str
    reason: str

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")[:2]))


class Targets:
    """The settings decide, or else a file's own proof, or else its project.

    Without `evidence`, the project is read from the disk when first needed.
    """

    def __init__(self, settings: Settings, evidence: Evidence | None = None) -> None:
        self._settings = settings
        self._gathered = evidence

    def given(self, proof: Choice | None) -> Choice:
        """The target for a file that proves this much."""
        if self._settings.target:
            return Choice(self._settings.target, self._settings.target_origin or "it was asked for")
        return proof or self._project

    def choose(self, path: Path, data: bytes) -> Choice:
        """The target for a file that has not been parsed."""
        return self.given(proof_by(signals_in(path, data)))

    @cached_property
    def torch(self) -> MinVersion | None:
        if self._settings.torch_version:
            return MinVersion(self._settings.torch_version, "`torch-version` says so")
        found = dependencies.lowest_torch(self._evidence.requirements)
        return found and MinVersion(found[0], f"{found[1]} allows no older one")

    @cached_property
    def tensorflows(self) -> set[tuple[int, ...]]:
        """The releases that the project's requirements allow. Empty if they name none."""
        return dependencies.tensorflows(self._evidence.requirements)

    @cached_property
    def has_both(self) -> bool:
        """Whether the project was found to be on Keras 3, but has tf-keras too."""
        if self._settings.target or self._project.target != "keras3":
            return False
        required = any("tf-keras" in found for found in self._evidence.requirements.values())
        return required or self._installed[1]

    @cached_property
    def _evidence(self) -> Evidence:
        return self._gathered or gather(self._settings, project_files(self._settings))

    @cached_property
    def _installed(self) -> tuple[Choice | None, bool]:
        return dependencies.installed(self._settings.root)

    @cached_property
    def _project(self) -> Choice:
        signals, requirements = self._evidence
        proved = {deed: Choice(TARGET_OF[deed], f"{name} {deed}") for deed, name in signals.items()}
        if found := proved.get(SETS_VARIABLE) or dependencies.required(requirements):
            return found
        if len({choice.target for choice in proved.values()}) == 1:
            found = min(proved.values())
        else:
            found = self._installed[0] or Choice("keras2", "nothing names a version of Keras")
        notes = [
            f" ({name} cannot be read: {verdicts[dependencies.MALFORMED][1]})"
            for name, verdicts in requirements.items()
            if dependencies.MALFORMED in verdicts
        ]
        return Choice(found.target, found.reason + "".join(notes))
