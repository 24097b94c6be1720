"""Binds and looks up variables."""

import ast
import builtins

from precision_lint.interpreter.events import Reference
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Api, Frame, Imported, Postponed, ProjectModule
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.relevance import contents, is_related
from precision_lint.interpreter.values import ABSENT, EMPTY, Unknown, Value, join, one, unknown
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_BUILTINS = {name: one(Api(f"builtins.{name}", f"builtins.{name}")) for name in dir(builtins)}
_NEEDS_A_LOOK = frozenset({Api, Imported, Postponed})
STARS = "*"
"""The variable that holds a module's star imports, as a chain of pairs, the latest first."""


def look_up(vm: Machine, node: ast.Name, frame: Frame) -> Value:
    name, scope = node.id, frame
    while (value := scope.cells.get(name)) is None and scope.parent is not None:
        scope = scope.parent
    if scope.private:
        vm.read_global(scope, name)
    if value is not None:
        if len(value.options) == 1:
            item = value.options[0][0]
            if type(item) not in _NEEDS_A_LOOK or (type(item) is Api and item.origin is None):
                return value
        value = vm.resolved(value.given(vm.state.path), frame.module.sites[node])
        return noted(vm, value, node, frame)
    if name in _BUILTINS:
        return _BUILTINS[name]
    site = frame.module.sites[node]
    found = from_stars(vm, scope, name, site)
    if found is None:
        return unknown(Reason(Why.UNMODELLED, site, f"`{name}`, whose definition was not found"))
    return noted(vm, found, node, frame)


def from_stars(vm: Machine, frame: Frame, name: str, site: Site) -> Value | None:
    """A star import that only some paths run gives its name only on those."""

    searched: dict[int, Value] = {}

    def search(link: object) -> Value:
        if id(link) not in searched:
            searched[id(link)] = look(link)
        return searched[id(link)]

    def look(link: object) -> Value:
        if not isinstance(link, tuple):
            return one(ABSENT)
        source, earlier = link
        if isinstance(source, Api):
            api = vm.vocabulary.api(f"{source.path}.{name}", site, source.origin)
            return one(api) if vm.framework.exports(api) else earlier.map(search)
        assert isinstance(source, ProjectModule)
        is_file = source.path in vm.workspace.digests
        may_have = not is_file or not vm.workspace.offered(source.path).isdisjoint({name, "*"})
        return (vm.defined_in(source, name, site) if may_have else None) or earlier.map(search)

    chain = frame.cells.get(STARS)
    found = [option for option in chain.map(search) if option[0] is not ABSENT] if chain else []
    return join([Value(tuple(found))]).given(vm.state.path) if found else None


def noted(vm: Machine, value: Value, node: ast.expr, frame: Frame) -> Value:
    """Note the versioned names that an expression evaluates to, and pass its value on."""
    for item, _ in value.options:
        if type(item) is Api and item.origin is not None:
            note_reference(vm, item, frame.module.sites[node])
    return value


def note_reference(vm: Machine, item: object, site: Site) -> None:
    if not isinstance(item, Api) or item.origin is None:
        return
    if vm.dry_run is not None and item.origin == site:
        exists = vm.framework.exists(item, site)
        vm.dry_run.present |= exists
        vm.dry_run.missing |= not exists
    if vm.framework.is_stale(item, site):
        vm.record(Reference(item), site)


def bind(vm: Machine, name: str, value: Value, frame: Frame) -> None:
    if frame.declared is not None and (owner := frame.declared.get(name)):
        is_empty = owner.cells.home is not None and owner.cells.get(name, EMPTY).literal() is None
        frame = frame if is_empty and _can_wait(vm, name, value, frame) else owner
    vm.state.write(frame.cells, name, value)


def declare(vm: Machine, node: ast.Global | ast.Nonlocal, frame: Frame) -> bool:
    for name in node.names:
        owner = frame.parent or frame
        while owner.parent is not None and (
            isinstance(node, ast.Global) or name not in owner.cells
        ):
            owner = owner.parent
        frame.declared = {**(frame.declared or {}), name: owner}
    return True


def _can_wait(vm: Machine, name: str, value: Value, frame: Frame) -> bool:
    """A global that is filled on first use with something such as a logger, may as
    well be filled on each use. Otherwise no two entry points could share a module that logs.
    """
    function = frame.function
    is_plain = isinstance(value.only(object), Unknown) and not contents(vm, [value]).concerned
    if function is None or not is_plain or is_related(vm, function):
        return False
    tests = [node.test for node in ast.walk(function.node) if isinstance(node, ast.If)]
    return name in syntax.identifiers(*tests)
