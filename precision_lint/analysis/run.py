"""An abstract run of a module: the state, and the operations that its parts share."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from precision_lint.analysis import attributes, calls, expressions, guards, statements
from precision_lint.analysis.facts import Episode, Event, Facts
from precision_lint.analysis.modules import Module, Site
from precision_lint.analysis.objects import Api, Args, Deferred, Frame, Function, Instance
from precision_lint.analysis.state import Cells, State
from precision_lint.analysis.values import Unknown, Value, one, unknown
from precision_lint.keras.semantics import Keras

_Event = TypeVar("_Event", bound=Event)
_EXPRESSIONS = dict.fromkeys(ast.expr.__subclasses__(), expressions.other) | expressions.HANDLERS
_STATEMENTS = dict.fromkeys(ast.stmt.__subclasses__(), statements.other) | statements.HANDLERS


class Run:
    """Shared by the episodes that begin in one module."""

    def __init__(self, facts: Facts, module: Module) -> None:
        self.facts = facts
        self.project = facts.project
        self.module = module
        self.state: State = State()
        self.episode = Episode(module)
        self.keras = Keras(self)
        self.frames: dict[Path, Frame] = {}
        """The globals of each module that has been run."""
        self.imported_under: dict[Path, Value] = {}
        """The policy that was in force when each module was first imported."""
        self.near = {module: True}
        """Whether each module's dormant code is visited."""
        self.forced: dict[ast.AST, Value] = {}
        """What each `Unrun` came to."""
        self.resolving: set[Deferred] = set()
        self.stack: list[ast.AST] = []
        self.steps = 0
        """The work of this episode: how many possibilities it has evaluated."""
        self.earlier_steps = 0
        self.is_test = facts.project.is_test(module.path)
        self.rehearsing = False
        """Whether the next function entered has no real caller."""
        self.visits: Counter[object] = Counter()
        self.defined: dict[ast.AST, Function] = {}
        self.entered: set[ast.AST] = set()
        self.dead: list[ast.AST] = []
        """Arms of this module that only another TensorFlow takes."""
        self.trial: guards.Trial | None = None
        self.flags = Instance(self.state.cells())
        self._outside: dict[object, Unknown] = defaultdict(Unknown)
        self._attributes: dict[Unknown, Cells] = {}
        self.order = 0

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        value = _EXPRESSIONS[type(node)](self, node, frame)
        size = len(value.options)
        self.steps += size
        return value if size else unknown()

    def execute(self, block: Sequence[ast.stmt], frame: Frame) -> bool:
        """Run statements, and return whether control reaches their end."""
        for node in block:
            if not _STATEMENTS[type(node)](self, node, frame):
                if frame.module is self.module:
                    self.dead.extend(block[block.index(node) + 1 :])
                return False
        return True

    def call(self, callee: Value, args: Args, site: Site) -> Value:
        if len(callee.options) != 1 or callee.options[0][1]:
            return self.each(callee, lambda item: calls.call(self, item, args, site))
        path = self.state.path
        result = calls.call(self, callee.options[0][0], args, site)
        self.state.path = path
        return result if result.options else unknown()

    def attribute(self, receiver: Value, name: str, site: Site) -> Value:
        return attributes.read(self, receiver, name, site)

    def each(self, value: Value, action: Callable[[object], Value]) -> Value:
        """Apply something that has side effects to each possibility, on a branch of its own."""
        path = self.state.path
        if len(value.options) == 1 and not value.options[0][1]:
            only = action(value.options[0][0])
            self.state.path = path
            return only if only.options else unknown()
        guards_by_item: dict[object, list[frozenset[tuple[Unknown, bool]]]] = {}
        for item, condition in value.given(path):
            guards_by_item.setdefault(item, []).append(condition)
        result = self.state.fork(
            [(guard, _applied(action, item)) for item, guard in guards_by_item.items()]
        )
        self.state.path = path
        return result if result is not None and result.options else unknown()

    def record(self, event: _Event, site: Site) -> _Event:
        self.order += 1
        event.site = site
        event.condition = self.state.path
        event.policy = self.keras.policy
        event.episode = self.episode
        event.order = self.order
        if self.trial is None:
            self.episode.events.append(event)
        return event

    def question(self, item: object) -> Unknown:
        """The unknown that stands for whatever is asked about an item."""
        if isinstance(item, Unknown):
            return item
        return self._outside[item.path if isinstance(item, Api) else item]

    def cells_of(self, item: Unknown, *, create: bool = False) -> Cells | None:
        """The attributes that the program has stored on an object, known or not."""
        if isinstance(item, Instance):
            return item.cells
        if create and item not in self._attributes:
            self._attributes[item] = self.state.cells()
            self._attributes[item].born = -1
        return self._attributes.get(item)

    def derived(self, item: object, label: object) -> Value:
        return one((item if isinstance(item, Unknown) else self.question(item)).derive(label))


def _applied(action: Callable[[object], Value], item: object) -> Callable[[], Value]:
    return lambda: action(item)
