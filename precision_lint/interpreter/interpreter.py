"""Joins the parts of the interpreter into one machine, which lasts as long as its workspace."""

import ast
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path

from precision_lint.interpreter import (
    attributes,
    calls,
    expressions,
    instances,
    registries,
    statements,
)
from precision_lint.interpreter.imports import Modules
from precision_lint.interpreter.machine import Action, Dependencies, Machine
from precision_lint.interpreter.objects import Args, Class, Frame, Function, Instance, ProjectModule
from precision_lint.interpreter.reasons import Reason
from precision_lint.interpreter.semantics import Semantics, Vocabulary
from precision_lint.interpreter.sharing import Sharing
from precision_lint.interpreter.state import State
from precision_lint.interpreter.store import Store
from precision_lint.interpreter.summaries import Summaries
from precision_lint.interpreter.survey import Group
from precision_lint.interpreter.values import NONE, Cells, Unknown, Value, unknown
from precision_lint.workspace.modules import Module, Site
from precision_lint.workspace.workspace import Workspace

_EXPRESSIONS = dict.fromkeys(ast.expr.__subclasses__(), expressions.other) | expressions.HANDLERS
_STATEMENTS = dict.fromkeys(ast.stmt.__subclasses__(), statements.other) | statements.HANDLERS


class Interpreter(Machine):
    def __init__(
        self,
        workspace: Workspace,
        vocabulary: Vocabulary,
        group: Group,
        store: Store,
        context: str,
        framework: Callable[[Machine], Semantics],
    ) -> None:
        super().__init__(workspace, vocabulary, group)
        self.framework = framework(self)
        self.sharing = Sharing(self)
        self.modules = Modules(self, self.sharing)
        self.summaries = Summaries(self, store, context)
        self._revision, self._roles = workspace.revision, group.roles

    def begin(self) -> None:
        """Forget the last entry point, and whatever depended on a file that has changed since."""
        self.sharing.reset()
        self.modules.reset()
        self.summaries.private.clear()
        if self._revision != self.workspace.revision or self._roles is not self.group.roles:
            self._revision, self._roles = self.workspace.revision, self.group.roles
            self.sharing.forget(set(filter(self._is_stale, self.sharing.modules())))
            self.summaries.clear()
            self.roles = {m: role for m, role in self.roles.items() if not self._is_stale(m)}
        self.state, self.recording = State(self.mark_modified), Dependencies("entry", None)
        self.settings, self.stack, self.defined, self.iterations = self.state.cells(), [], {}, ()
        self.building, self.asides, self.frame = False, 0, None
        self.settings.born, self.dry_run, self.decorating, self.order = -1, None, False, 0

    def _is_stale(self, module: Module) -> bool:
        role = self.group.roles.get(module.path)
        return not self.workspace.is_current(module) or self.roles.get(module, role) != role

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        self.recording.work += 1
        value = _EXPRESSIONS[type(node)](self, node, frame)
        return value if value.options else unknown()

    def execute(self, block: Sequence[ast.stmt], frame: Frame) -> bool:
        for node in block:  # noqa: SIM110, since a generator costs more
            if not _STATEMENTS[type(node)](self, node, frame):
                return False
        return True

    def call(self, callee: Value, args: Args, site: Site) -> Value:
        if len(callee.options) != 1 or callee.options[0][1]:
            return self.each(calls.grouped(callee), partial(calls.call, self, args, site))
        state = self.state
        path = state.path
        result = calls.call(self, args, site, callee.options[0][0])
        state.path = path
        return result if result.options else unknown()

    def complete(self, instance: Instance) -> None:
        instances.complete(self, instance)

    def attribute(self, receiver: Value, name: str, site: Site) -> Value:
        return attributes.read(self, receiver, name, site)

    def member(self, owner: object, name: object, site: Site) -> Value:
        return registries.member(self, self.modules, owner, name, site)

    def resolved(self, value: Value, site: Site) -> Value:
        return self.modules.resolved(value, site)

    def defined_in(self, module: ProjectModule, name: str, site: Site) -> Value | None:
        return self.modules.defined_in(module, name, site)

    def globals_of(self, path: Path) -> Frame | None:
        return self.modules.globals_of(path)

    def imported(self, paths: Sequence[Path]) -> None:
        self.modules.imported(paths)

    def fill(self, container: Instance, key: object) -> Reason | None:
        home = container.registry
        return None if home is None else registries.fill(self, key, home)

    def summarised(
        self, action: Action, args: Args, site: Site, home: Module, of_layer: bool = False
    ) -> Value | None:
        return self.summaries.result(action, args, site, home, of_layer)

    def change_class(self, cls: Class, name: str, value: Value) -> None:
        if self.recording.in_layer and (cls.find(name) or NONE).has(Function):
            return  # A layer swaps a method for a while, as to skip the initialisation of weights.
        is_being_defined = self.decorating or self.recording.kind == "import"
        if cls.home is not None or not is_being_defined:
            self.needs_context()
            self.summaries.private.clear()
        self.state.write(cls.cells, name, value)

    def mark_modified(self, cells: Cells, key: Hashable) -> None:
        self.sharing.mark_modified(cells, key)

    def is_disturbed(self, item: Unknown) -> bool:
        return self.sharing.is_disturbed(item)
