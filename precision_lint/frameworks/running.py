"""What `verify`, `diagnose` and `enable` need to know of a framework."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from precision_lint.editing.draft import Draft
from precision_lint.interpreter.events import Event
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace.modules import Module, Site


class Advice(NamedTuple):
    """The help lines of those findings whose repair is spelt differently in each framework."""

    widen: str
    widen_output: str
    widen_layer: str
    declared_dtype: str
    integer_ids: str
    spoilt_weights: str
    add_scaling: str


class Script(NamedTuple):
    """A script as the analysis saw it: its live `events` in order, and the files to edit."""

    facts: Facts
    module: Module
    events: Sequence[Event]
    editable: Collection[Path]


class Running(ABC):
    target: Literal["pytorch"] | None = None
    """The one target of its scripts, on which the original runs too. Without one, the original
    runs on an old version, and `--target` chooses the new one.
    """
    casts_operations = False
    """Whether half precision belongs to a region of code, and not to layers. Then no layer changes,
    and losses are computed in float32 whatever they are given.
    """
    scaler_takes_step = False
    """Whether a step that overflowed is skipped only if it is taken through the scaler."""
    advice: Advice
    repairs: Mapping[str, str]
    """For each cause of a difference between two runs, what to do about it."""
    enabled_because: str
    """Why `enable` makes its first edit where it does."""

    @abstractmethod
    def half_mode(self, script: Script) -> tuple[str, Site] | None:
        """The policy that the script already has, and where it is set."""

    @abstractmethod
    def enablings(self, script: Script, policy: str) -> Iterator[Draft]:
        """The edits that could turn mixed precision on, best first. Raises `NoFix`."""

    def is_enabled_too_late(self, script: Script) -> bool:
        return False
