"""The state of the interpreter, and the operations that its parts call on one another."""

from __future__ import annotations

import ast
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from precision_lint.interpreter.events import (
    AnyEvent,
    Escape,
    Event,
    Iteration,
    Limit,
    Observation,
    Run,
)
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Class,
    Frame,
    Function,
    Generator,
    Imported,
    Instance,
    Parts,
    Postponed,
    ProjectModule,
    Seq,
    within,
)
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.semantics import Semantics, Vocabulary
from precision_lint.interpreter.state import State
from precision_lint.interpreter.survey import Group, Role
from precision_lint.interpreter.values import (
    NEVER,
    Cells,
    Condition,
    Const,
    Overflow,
    Unknown,
    Value,
    one,
    unknown,
)
from precision_lint.workspace.modules import Module, Site
from precision_lint.workspace.workspace import Workspace

Action = Callable[["Machine", Args], Value]
"""Work that can be summarised. It depends on nothing but its arguments and the settings."""


class NeedsContext(Exception):
    """What a call does depends on more than a summary is told, so its caller must run it."""


MAX_WORK = {"entry": 40_000, "import": 15_000, "summary": 8_000}
"""How many expressions one run, import or summary may evaluate, without the summaries it uses."""


class Dependencies:
    """What one piece of work depended on and saw: an entry point, an import, or a summary."""

    def __init__(
        self,
        kind: Literal["entry", "import", "summary"],
        outer: Dependencies | None,
        home: Module | None = None,
    ) -> None:
        self.kind = kind
        self.home = home
        """The module of the entry point or the summarised definition that it is a part of."""
        self.in_summary: bool = kind == "summary" or bool(outer and outer.in_summary)
        self.owner: Frame | None = None
        """The globals of the module that is being imported."""
        self.private = False
        """Whether it came out in a way that holds only for this entry point."""
        self.born = 0
        self.work = 0
        """The expressions that it has evaluated."""
        self.limit = MAX_WORK[kind]
        self.earlier_work, self.allowance = 0, sys.maxsize
        """For the set-up pass: the work of its finished runs, and the most that it may do."""
        self.paid_for: set[Hashable] = set()
        self.keys: dict[Hashable, set[Hashable]] = {}
        """For each call, the summaries that it has asked for."""
        self.repeats: dict[Hashable, list[tuple[Hashable, Value]]] = {}
        """What calls in place were given, and what they returned. See `budgets.py`."""
        self.fresh = self.repeated = 0
        """The work in the first walk of each function, and in the further ones."""
        self.in_layer = False
        """In the check or summary of a layer, what is stored in a module's globals is undone."""
        self.shape: Hashable = None
        """For the summary of a function, what callers go by when they choose to ask for it."""
        self.modules: set[Module] = set()
        """Those whose top level it used."""
        self.ran: set[Site] = set()
        """The functions and classes that it ran or read."""
        self.entered: set[Site] = set()
        """The functions that ran, apart from those that are switched off."""
        self.reads: dict[tuple[Frame, str], Value | None] = {}
        """The private globals that a summary used."""
        self.observations: dict[Observation, None] = {}
        self.notes: dict[Hashable, object] = {}
        self.made: list[Instance] = []
        """The objects that the framework is yet to finish."""
        self.generators: list[Generator] = []

    @property
    def files(self) -> set[Module]:
        """All that it depends on."""
        return self.modules | {site.module for site in self.ran}

    @property
    def is_exhausted(self) -> bool:
        return self.work > self.limit

    def forget_working_state(self) -> None:
        self.made, self.notes, self.generators, self.keys, self.repeats = [], {}, [], {}, {}


class DryRun:
    """What some code does, found by running it without leaving a trace."""

    def __init__(self, follows: Literal["nothing", "setters", "set-up"]) -> None:
        self.follows = follows
        self.present = self.missing = False
        """Whether it touches a versioned name that the target has, and one that it lacks."""
        self.events: list[Event] = []


class Machine(ABC):
    framework: Semantics
    run: Run
    root: Module | None
    """The module that is being run as a script."""
    watched: Module | None = None
    """The module whose assignments are observed."""
    frame: Frame | None = None
    """That of the function which was entered last."""
    iterations: tuple[Iteration, ...] = ()
    building = False
    """Whether a layer's constructor is running."""
    asides = 0
    """How many of the running functions have nothing to do with the framework."""
    notable = 0
    """How many events there have been that are not `is_repeatable`."""
    evaluations = 0
    """The expressions that all finished work has evaluated."""
    checks_dtypes = True
    """Without this, no layer is entered. The migration rules need none."""

    def __init__(self, workspace: Workspace, vocabulary: Vocabulary, group: Group) -> None:
        self.workspace = workspace
        self.vocabulary = vocabulary
        self.group = group
        self.state = State(self.mark_modified)
        self.recording = Dependencies("entry", None)
        self.settings = self.state.cells()
        """What the framework has in force. Summaries are not told keys that begin with `_`."""
        self.stack: list[Site] = []
        self.roles: dict[Module, Role] = {}
        self.private_modules: set[Module] = set()
        self.dry_run: DryRun | None = None
        self.decorating = False
        self.order = 0
        self.defined: dict[ast.AST, Function] = {}
        """The functions of the root."""
        self.flags = Instance(self.state.cells())
        """absl's `FLAGS`."""
        self.flags.home = self.flags.cells.home = self.flags.cells
        self.flags.cells.born = -1
        self.plain_names: dict[tuple[Api, str], Value] = {}
        self._questions: dict[object, Unknown] = defaultdict(Unknown)

    @abstractmethod
    def evaluate(self, node: ast.expr, frame: Frame) -> Value: ...

    @abstractmethod
    def execute(self, block: Sequence[ast.stmt], frame: Frame) -> bool:
        """Run statements, and return whether control reaches their end."""

    @abstractmethod
    def call(self, callee: Value, args: Args, site: Site) -> Value: ...

    @abstractmethod
    def attribute(self, receiver: Value, name: str, site: Site) -> Value: ...

    @abstractmethod
    def resolved(self, value: Value, site: Site) -> Value:
        """Look up the imported names, and run the postponed definitions, among a value's."""

    @abstractmethod
    def member(self, owner: object, name: object, site: Site) -> Value:
        """`getattr`, whose name may be unknown."""

    @abstractmethod
    def defined_in(self, module: ProjectModule, name: str, site: Site) -> Value | None: ...

    @abstractmethod
    def globals_of(self, path: Path) -> Frame | None: ...

    @abstractmethod
    def imported(self, paths: Sequence[Path]) -> None: ...

    @abstractmethod
    def change_class(self, cls: Class, name: str, value: Value) -> None: ...

    @abstractmethod
    def complete(self, instance: Instance) -> None:
        """Run an instance's constructor, if that is still pending."""

    @abstractmethod
    def fill(self, container: Instance, key: object) -> Reason | None:
        """If a container is a registry, register what a key may name, or say why not."""

    @abstractmethod
    def summarised(
        self, action: Action, args: Args, site: Site, home: Module, of_layer: bool = False
    ) -> Value | None:
        """Run code of the module `home`, or reuse what came of that for like arguments.

        None if that depends on more than a summary is told.
        """

    @abstractmethod
    def mark_modified(self, cells: Cells, key: Hashable) -> None: ...

    @abstractmethod
    def is_disturbed(self, item: Unknown) -> bool:
        """Whether a shared object belongs to a module that this entry point has changed."""

    def finish(self) -> None:
        """Run what was made and left unused."""
        recording = self.recording
        while True:
            waiting, recording.generators = recording.generators, []
            for generator in waiting:
                if not generator.started:
                    generator.values()
            made, recording.made = recording.made, []
            self.framework.finish(made)
            if not recording.generators and not recording.made:
                return

    def read_global(self, frame: Frame, name: str) -> None:
        """A private global is read. A summary may rely on one that cannot change in itself."""
        value, recording = frame.cells.get(name), self.recording
        if recording.kind == "summary" and (value is None or all(map(_is_fixed, value.options))):
            recording.reads[frame, name], recording.private = value, True
        elif recording.owner is not frame:
            self.needs_context()

    def call_method(self, receiver: object, name: str, args: Args, site: Site) -> Value:
        return self.call(self.attribute(one(receiver), name, site), args, site)

    def each(self, value: Value, action: Callable[[object], Value]) -> Value:
        """Apply something that has side effects to each possibility, on a branch of its own."""
        path = self.state.path
        if len(value.options) == 1 and not value.options[0][1]:
            only = action(value.options[0][0])
            self.state.path = path
            return only if only.options else unknown()
        guards: dict[object, list[Condition]] = {}
        for item, condition in value.given(path).options:
            guards.setdefault(item, []).append(condition)
        result = self.state.fork([(guard, partial(action, item)) for item, guard in guards.items()])
        self.state.path = path
        return result if result is not None and result.options else unknown()

    @property
    def is_real_run(self) -> bool:
        """Whether the program goes on from here, which after a trial of one block it does not."""
        return self.dry_run is None or self.dry_run.follows == "setters"

    @property
    def is_in_layer(self) -> bool:
        """Whether a layer is being made or called."""
        return self.building or self.framework.inside_layer()

    def role(self, module: Module) -> Role:
        found = self.roles.get(module)
        return found or self.roles.setdefault(module, self.group.roles.get(module.path, Role()))

    def needs_context(self) -> None:
        """What is happening depends on the entry point, so it cannot be shared."""
        if self.recording.in_summary:
            raise NeedsContext
        self.recording.private = True

    def setting(self, key: str) -> Value:
        if self.recording.kind == "import":
            self.needs_context()
        return self.settings[key].given(self.state.path)

    def set(self, key: str, value: Value) -> None:
        self.setting(key)
        self.state.write(self.settings, key, value)
        if self.dry_run and self.dry_run.follows == "setters" and self.framework.half_policies():
            self.dry_run.follows = "nothing"  # A quick look has seen enough.

    def record(self, event: AnyEvent, site: Site) -> AnyEvent:
        self.needs_context()
        self.order += 1
        self.notable += not event.is_repeatable
        event.site, event.condition, event.iterations = site, self.state.path, self.iterations
        event.run, event.order, event.stack = self.run, self.order, tuple(self.stack)
        (self.dry_run or self.run).events.append(event)
        return event

    def observe(self, observation: Observation) -> None:
        if self.dry_run is None and (observation.even_if_disabled or NEVER not in self.state.path):
            self.recording.observations[observation] = None

    def note(self, key: Hashable, note: object, site: Site) -> None:
        """Tell the run something through any summaries, which keep one note for each key."""
        if self.recording.kind == "summary":
            self.recording.notes.setdefault(key, note)
        else:
            self.needs_context()
            self.framework.noted(note, site)

    def escape(self, values: Iterable[Value], reason: Reason, site: Site) -> bool:
        """Note what goes out of sight, however it is held. Returns whether that was anything."""
        if not self.vocabulary.follows_uses:
            return False
        items = list(within(values))
        self.recording.work += len(items) // 32
        lost = [made for item in items for made in self.framework.made_at(item)]
        for made in lost:
            self.observe(Escape(site, made, reason))
        return bool(lost)

    def stop_short(self, why: Why, site: Site, values: Iterable[Value] = ()) -> Value:
        """A limit is reached."""
        reason = Reason(why, site)
        if self.escape(values, reason, site) or (
            self.recording.kind != "import" and self.framework.half_policies()
        ):
            self.observe(Limit(site, reason))
        return unknown(reason)

    def overflowed(self, item: Overflow, site: Site) -> Value:
        return self.stop_short(Why.POSSIBILITIES, site, [one(lost) for lost in item.dropped])

    def question(self, item: object) -> Unknown:
        """The unknown that stands for whatever is asked about an item."""
        if isinstance(item, Unknown):
            return item
        if type(item) is not Api:
            return Unknown()
        found = self._questions[item.path]
        found.home, found.reason = self.flags.cells, Reason(Why.OUTSIDE, None, item.name)
        return found

    def derived(self, item: object, label: object) -> Value:
        return one(self.question(item).derive(label))

    def cells_of(self, item: Unknown) -> Cells:
        """Where the program stores attributes on an object, known or not."""
        if item.cells is None:
            item.cells = self.state.cells()
            item.cells.home = item.home
            item.cells.born = self.recording.born if item.home is None else -1
        return item.cells

    def sequence(
        self, values: Sequence[Value], kind: type = list, exact: bool = True, written: bool = False
    ) -> Value:
        return one(Seq(self.state.cells(), kind, one(Parts(tuple(values), exact, written))))


def _is_fixed(option: tuple[object, Condition]) -> bool:
    item, condition = option
    plain = type(item) in (Const, Api, Class, Imported, ProjectModule, Postponed)
    return not condition and (plain or (type(item) is Function and item.closure.parent is None))
