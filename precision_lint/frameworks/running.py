"""What `verify`, `diagnose` and `enable` need to know of a framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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


ActionKind = Literal["model", "loss", "banned", "backward", "grad", "step", "reading"]
"""A call of a model, arithmetic on the way to the loss, a function that autocast bans, a backward
pass, gradients that are only returned, an optimizer's step, and a look at the weights' gradients.
"""


class Frame(NamedTuple):
    """A running statement, which may be in a method of a model.

    If a run has shown them, `tensors` are the variables there that hold floating-point tensors.
    """

    statement: Site
    in_model: bool
    tensors: frozenset[str] | None = None


class Action(NamedTuple):
    """A part of a training step, with the project's statements that lead to it, outermost first."""

    kind: ActionKind
    stack: tuple[Frame, ...]


class Script(NamedTuple):
    """A script as the analysis saw it: `all_events` in order, and the `modules` to edit.

    `is_shared` says whether another program imports a file. `actions` are those of a run, if any.
    """

    facts: Facts
    module: Module
    all_events: Sequence[Event]
    modules: Sequence[Module]
    is_shared: Callable[[Path], bool]
    actions: Sequence[Action] | None = None

    @property
    def events(self) -> list[Event]:
        """Those that no constant switches off."""
        return [event for event in self.all_events if event.live]


class Switch(NamedTuple):
    """A place where a script decides its precision. The `words` follow its file and line."""

    site: Site
    words: str


class Explanation(NamedTuple):
    """What an edit does. Its line is the nearest new one to the site that has the `marker`."""

    site: Site
    marker: str
    words: str


@dataclass
class Enabling:
    """The edits that turn mixed precision on, and what they leave to a person."""

    draft: Draft
    explanations: list[Explanation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)

    def explain(self, site: Site, marker: str, words: str) -> None:
        self.explanations.append(Explanation(site, marker, words))

    def include(self, other: "Enabling") -> None:
        for step in (step for steps in other.draft.steps.values() for step in steps):
            self.draft.add(step)
        self.explanations += other.explanations
        self.notes += other.notes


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

    @abstractmethod
    def half_mode(self, script: Script) -> tuple[str, Site] | None:
        """The policy that the script already has, and where it is set."""

    @abstractmethod
    def enablings(self, script: Script, policy: str) -> Iterator[Enabling]:
        """The edits that could turn mixed precision on, best first. Raises `NoFix`."""

    def switch(self, script: Script, policy: str) -> Switch | None:
        """A setting of the script's own that makes an edit needless."""
        return None

    def is_enabled_too_late(self, script: Script) -> bool:
        return False
