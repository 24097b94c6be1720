"""What the analysis saw happen, and the questions that rules ask about it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from precision_lint.analysis.bindings import Import, effect_of
from precision_lint.analysis.modules import Module, Place, Site
from precision_lint.analysis.values import EMPTY, NEVER, Condition, Value

if TYPE_CHECKING:
    from precision_lint.analysis.objects import Api, Args
    from precision_lint.analysis.project import Project
    from precision_lint.keras.objects import Layer


Note = Literal["legacy arguments", "outside the tape", "allows for the scale"]


class Episode:
    """One way for execution to begin: a module run as a script, or a function nobody calls."""

    def __init__(
        self, module: Module, function: Place | None = None, script: Episode | None = None
    ) -> None:
        self.module = module
        self.function = function
        self.script = script
        self.events: list[Event] = []
        self.layers: list[Layer] = []
        self.unfollowed: set[Path] = set()
        """The modules into which some call was not followed."""
        self.final_policy = EMPTY

    def calls(self, *names: str) -> list[Call]:
        """The named calls in the order that they ran, from the module's top level on."""
        earlier = self.script.calls(*names) if self.script else []
        return earlier + [e for e in self.events if isinstance(e, Call) and e.name in names]


class Event:
    """Something that happened at a site, under a condition and a global policy."""

    site: Site
    condition: Condition
    policy: Value
    episode: Episode
    order: int

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def live(self) -> bool:
        return NEVER not in self.condition


class Reference(Event):
    """An expression or import that evaluates to a symbol of the mixed-precision API."""

    def __init__(self, api: Api) -> None:
        assert api.symbol is not None
        super().__init__(api.symbol.kind)
        self.api = api
        self.symbol = api.symbol

    @property
    def spelt(self) -> bool:
        """Whether this site names the symbol, and does not merely pass on a stored one."""
        return self.api.origin == self.site

    @property
    def holder(self) -> Site | None:
        """The import or stored expression that this site goes through."""
        return self.api.holder if self.spelt else self.api.origin


class Call(Event):
    """A call of a framework function or method.

    `scalers` says how the optimizer involved scaled at that moment, `tensors` holds the losses
    or gradients that were passed, and `policies` those of the model.
    """

    def __init__(self, name: str, args: Args, api: Api | None = None) -> None:
        super().__init__(name)
        self.args = args
        self.api = api
        self.receiver = self.result = self.scalers = self.tensors = self.policies = EMPTY
        self.notes: set[Note] = set()

    @property
    def node(self) -> ast.Call:
        assert isinstance(self.site.node, ast.Call)
        return self.site.node


class Access(Event):
    """An attribute that differs between versions is read or stored."""

    def __init__(self, name: str, receiver: Value, scalers: Value, stored: bool) -> None:
        super().__init__(name)
        self.receiver = receiver
        self.scalers = scalers
        self.stored = stored


class Operation(Event):
    """Arithmetic on a half-precision tensor. An operand's node is None if it was unpacked."""

    def __init__(
        self, name: str, operands: Sequence[tuple[ast.expr | None, Value]], args: Args | None
    ) -> None:
        super().__init__(name)
        self.operands = operands
        self.args = args
        self.promotes = False
        self.in_layer = False
        self.result = EMPTY


class Output(Event):
    """A model's outputs."""

    def __init__(self, model: Layer, tensors: Value) -> None:
        super().__init__("output")
        self.model = model
        self.tensors = tensors


_Event = TypeVar("_Event", bound=Event)


class Facts:
    """All episodes of a group of modules that import one another."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.episodes: list[Episode] = []
        self.imported: set[Place] = set()
        """The import statements that can run."""
        self.loaded: dict[Path, list[Path]] = {}
        """For each module that was run on its own account, the modules that its run loaded."""
        self.called: set[Place] = set()
        """The functions that some episode called, as opposed to beginning with."""
        self.escaped: set[Site] = set()
        """The origins of symbols that were handed to code out of sight."""
        self.layer_roots: dict[Path, set[str]] = defaultdict(set)
        """Which Keras, such as `tensorflow.keras` or `keras`, each module takes its layers from."""
        self.focus: Module | None = None
        """When set, only this module's events are listed."""
        self._index: dict[type, dict[str, list[Event]]] | None = None
        self._sites: dict[Site, list[Event]] = {}
        self._imports: dict[Module, dict[ast.alias, Import]] = {}

    def absorb(self, other: Facts) -> None:
        """Take in what the run of another module found."""
        self.episodes += other.episodes
        self.imported |= other.imported
        self.loaded |= other.loaded
        self.called |= other.called
        self.escaped |= other.escaped
        for path, roots in other.layer_roots.items():
            self.layer_roots[path] |= roots

    def imports(self, module: Module) -> dict[ast.alias, Import]:
        """A module's live imports from outside the project, in the order of its text."""
        if module not in self._imports:
            nodes = [n for n in module.parents if isinstance(n, (ast.Import, ast.ImportFrom))]
            found = self._imports[module] = {}
            for node in sorted(nodes, key=module.place):
                if module.place(node) in self.imported:
                    found |= effect_of(self.project.resolver, Site(module, node)).outside
        return self._imports[module]

    def events(self, kind: type[_Event], *names: str) -> list[_Event]:
        by_name = self._indexed().get(kind, {})
        found = (event for name in names or by_name for event in by_name.get(name, ()))
        return [e for e in found if isinstance(e, kind) and self.focus in (None, e.site.module)]

    @property
    def modules(self) -> list[Module]:
        """The modules that were run on their own account."""
        found = dict.fromkeys(episode.module for episode in self.episodes)
        return [module for module in found if self.focus in (None, module)]

    def references(self) -> list[Reference]:
        """Every reference, whatever the focus."""
        found = self._indexed().get(Reference, {}).values()
        return [event for events in found for event in events if isinstance(event, Reference)]

    def calls(self, *names: str) -> list[Call]:
        return self.events(Call, *names)

    def at(self, site: Site, kind: type[_Event]) -> list[_Event]:
        """Every visit to one site."""
        self._indexed()
        return [event for event in self._sites.get(site, ()) if isinstance(event, kind)]

    def is_guess(self, event: Event) -> bool:
        """Whether the event's episode began with a function that has real callers."""
        return event.episode.function in self.called

    def _indexed(self) -> dict[type, dict[str, list[Event]]]:
        if self._index is None:
            self._index = {}
            events = [event for episode in self.episodes for event in episode.events]
            seen = {event.site for event in events if not self.is_guess(event)}
            for event in events:
                if event.site not in seen or not self.is_guess(event):
                    self._index.setdefault(type(event), {}).setdefault(event.name, []).append(event)
                    self._sites.setdefault(event.site, []).append(event)
        return self._index


def by_site(events: Iterable[_Event]) -> dict[Site, list[_Event]]:
    grouped: dict[Site, list[_Event]] = {}
    for event in events:
        grouped.setdefault(event.site, []).append(event)
    return grouped
