"""Finds what a name that is not known may stand for: in a registry, a module or an object."""

import ast

from precision_lint.interpreter import scopes
from precision_lint.interpreter.definitions import fills_itself
from precision_lint.interpreter.imports import Modules
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Api,
    Class,
    Function,
    Instance,
    ProjectModule,
)
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import Const, Prefixed, Unknown, Value, either, one, unknown
from precision_lint.workspace.modules import Module, Site

MAX_CHOICES = 8
"""With more candidates than this, each becomes an entry point, and the call is not followed."""


def fill(vm: Machine, key: object, home: Module) -> Reason | None:
    """Definitions are postponed, and so are the decorators that put them in a registry."""
    registrants = vm.group.registrants.get(home.path)
    if not registrants or fills_itself(vm, home) or vm.decorating or vm.recording.kind == "import":
        return None
    named = key.value if isinstance(key, Const) else None
    named = key.site.node_as(ast.ClassDef).name if isinstance(key, Class) else named
    wanted = [r for r in registrants if named in r.keys] or registrants
    if len(wanted) > MAX_CHOICES:
        return Reason(Why.REGISTERED, None, home.path)
    vm.needs_context()
    for path, name, _ in wanted:
        if vm.globals_of(path) and name:
            vm.defined_in(ProjectModule(path), name, home.top)
    return None


def member(vm: Machine, modules: Modules, owner: object, name: object, site: Site) -> Value:
    if isinstance(name, Const) and isinstance(name.value, str):
        if isinstance(owner, ProjectModule):
            found = modules.defined_in(owner, name.value, site)
            return found or modules.missing(owner, name.value, site)
        found = vm.attribute(one(owner), name.value, site)
        for api in found.of(Api):
            scopes.note_reference(vm, api, site)
        return found
    prefix = name.prefix if isinstance(name, Prefixed) else ""
    reason = Reason(Why.REFLECTION, site, "getattr")
    names: list[str] = []
    if isinstance(owner, Unknown) and owner.reason.by_name:
        return unknown(owner.reason)
    if isinstance(owner, ProjectModule):
        frame = vm.globals_of(owner.path)
        names = [str(key) for key in frame.cells] if frame else []
        reason = Reason(Why.BY_NAME, None, owner.path)
        if frame is None or scopes.STARS in names:
            return unknown(reason)
        names = [n for n in names if not frame.cells[n].has(Api, Const) and n[0] != "_"]
    elif isinstance(owner, Instance) and owner.cls is not None and prefix:
        names = sorted(owner.cls.method_names)
    elif isinstance(owner, Instance):
        vm.escape(owner.cells.values(), reason, site)
    elif isinstance(owner, Api):
        return vm.framework.element(owner, name) or unknown(reason)
    names = [found for found in names if found.startswith(prefix)]
    if not names or (len(names) > MAX_CHOICES and isinstance(owner, ProjectModule)):
        return unknown(reason)
    values = [member(vm, modules, owner, Const(found), site) for found in names]
    wanted = [v for v in values if v.has(Function, Class, ProjectModule) or prefix]
    return either(wanted) if wanted else unknown(reason)
