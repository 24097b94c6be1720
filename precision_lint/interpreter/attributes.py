"""Reads and stores attributes."""

import ast
import math
from collections.abc import Hashable, Iterable
from functools import partial

from precision_lint.interpreter import containers
from precision_lint.interpreter.constants import compute
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Bound,
    Class,
    Function,
    Instance,
    Mapping,
    Method,
    Namespace,
    Options,
    Partial,
    ProjectModule,
    Seq,
    Super,
)
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import (
    Const,
    Overflow,
    Unknown,
    Value,
    const,
    either,
    one,
    unknown,
)
from precision_lint.interpreter.versions import Version
from precision_lint.workspace.modules import Site


def read(vm: Machine, receiver: Value, name: str, site: Site) -> Value:
    if name in vm.framework.watched:
        vm.framework.accessed(receiver, name, site, None)
    if len(receiver.options) == 1 and not receiver.options[0][1]:
        found = _read(vm, name, site, receiver.options[0][0])
    else:
        found = receiver.map(partial(_read, vm, name, site))
    return found.given(vm.state.path) if len(found.options) > 1 else found


def _read(vm: Machine, name: str, site: Site, item: object) -> Value:
    if isinstance(item, Api):
        return _outside(vm, item, name, site)
    if name == "__dict__":
        return one(Namespace(item, site))
    if isinstance(item, Unknown):
        if name in containers.METHODS and isinstance(item, Seq | Mapping):
            return one(Method(item, name))
        if item is vm.flags:
            vm.needs_context()
        elif type(item) is Overflow:
            return vm.overflowed(item, site)
        elif type(item) is Options and name.startswith(Options.METHODS):
            return own(vm, item, name, site) or one(Method(item, name))
        found = own(vm, item, name, site) or vm.framework.attribute(item, name, site)
        return found or one(item.derive(name))
    if isinstance(item, ProjectModule):
        return vm.member(item, Const(name), site)
    if isinstance(item, Class):
        found = (
            const(item.site.node_as(ast.ClassDef).name) if name == "__name__" else item.find(name)
        )
        return _bound(vm, found, item, site) if found else one(Method(item, name))
    if isinstance(item, Super):
        cls = item.receiver.cls if isinstance(item.receiver, Instance) else item.receiver
        found = (cls if isinstance(cls, Class) else item.owner).find(name, after=item.owner)
        return _bound(vm, found, item.receiver, site) if found else one(Method(item.receiver, name))
    if isinstance(item, Const) and isinstance(item.value, Version):
        return compute(vm, lambda v: v.part(name), [item]) or unknown()
    if isinstance(item, Const) and name == "value":  # of a member of an `Enum`
        return one(item)
    if isinstance(item, Partial) and name in ("func", "keywords"):
        given = Args((), item.args.keywords, item.args.more)
        return item.function if name == "func" else containers.dictionary(vm, given)
    if isinstance(item, Function) and name in ("__name__", "__qualname__"):
        return const(item.name)
    return vm.framework.attribute(item, name, site) or one(Method(item, name))


def own(vm: Machine, item: Unknown, name: str, site: Site) -> Value | None:
    """An attribute that the project stored on an object or defined on its class."""
    if isinstance(item, Instance) and item.pending and _needs_constructor(vm, item, name):
        vm.complete(item)
    cells = item.cells
    if cells and name in cells and type(item) is not Seq:
        return vm.resolved(cells[name], site)
    if isinstance(item, Instance) and item.cls is not None:
        found = one(item.cls) if name == "__class__" else item.cls.find(name)
        if found is not None and cells and Mapping.REST in cells and found.only(Const):
            return either([found, one(item.derive(name))], item.derive(("replaced", name)))
        if found is not None:
            return _bound(vm, found, item, site)
    return None


def _needs_constructor(vm: Machine, item: Instance, name: str) -> bool:
    """Whether the class defines an attribute, or its constructor may store it."""
    lineage = item.cls.lineage if item.cls else []
    vm.recording.ran.update(cls.site for cls in lineage)
    return any(name in cls.cells or name in cls.stored_names for cls in lineage)


def _bound(vm: Machine, found: Value, receiver: object, site: Site) -> Value:
    def bind(member: object) -> Value:
        if not isinstance(member, Function) or member.binding == "staticmethod":
            return one(member)
        if member.binding == "classmethod":
            return one(Bound(member, receiver.cls if isinstance(receiver, Instance) else receiver))
        if isinstance(receiver, Class):
            return one(member)
        method = one(Bound(member, receiver))
        return vm.call(method, Args(), site) if member.binding == "property" else method

    return vm.resolved(found, site).map(bind)


def _outside(vm: Machine, base: Api, name: str, site: Site) -> Value:
    """A name from outside means the same at every site, unless it differs between versions."""
    known = vm.plain_names.get((base, name))
    if known is not None:
        return known
    if name in ("pi", "e") and base.name in ("math", "numpy"):
        return const(getattr(math, name))
    if base.name == "absl.flags" and name == "FLAGS":
        return one(vm.flags)
    node = site.node
    chained = isinstance(node, ast.Attribute) and base.origin == site.at(node.value)
    api = vm.vocabulary.api(f"{base.path}.{name}", site, base.holder if chained else base.origin)
    found = vm.framework.attribute(base, name, site)
    if found is None and api.origin is None:
        vm.plain_names[base, name] = one(api)
    return found or one(api)


def store(vm: Machine, receiver: Value, name: str, value: Value, site: Site) -> None:
    for instance in receiver.of(Instance):
        vm.complete(instance)
    if name in vm.framework.watched:
        vm.framework.accessed(receiver, name, site, value)
    # Where the receiver is one of several objects, each is the only one that its runs can see.
    for item, _ in receiver.options:
        cls = item.cls if isinstance(item, Instance) else None
        found = cls and cls.find(name)
        if (getter := found and found.only(Function)) and getter.setter:
            vm.call(getter.setter, Args([one(item), value]), site)
        elif isinstance(item, Class):
            vm.change_class(item, name, value)
        elif isinstance(item, ProjectModule) and (frame := vm.globals_of(item.path)):
            vm.state.write(frame.cells, name, value)
        elif isinstance(item, Unknown) and not isinstance(item, Seq | Mapping):
            cells = vm.cells_of(item)
            if vm.state.path and name not in cells and type(value.literal()) is bool:
                _keep_default(vm, item, name, found or None)
            vm.state.write(cells, name, value)
            if not isinstance(item, Instance):
                vm.escape([value], item.reason, site)


def _keep_default(vm: Machine, item: Unknown, name: str, inherited: Value | None) -> None:
    """A flag that only some paths set keeps, on the others, what reading it gave before."""
    cells = vm.cells_of(item)
    if cells.home is None and inherited and inherited.only(Const):
        cells[name] = own(vm, item, name, vm.run.module.top) or inherited
    elif cells.home is None and type(item) in (Unknown, Options):
        cells[name] = one(item.derive(name))


def store_named(vm: Machine, receiver: Value, name: Value, value: Value, site: Site) -> None:
    """`setattr`. If the name is unknown, any attribute that held a constant may have been set."""
    text, module = name.literal(), receiver.only(ProjectModule)
    frame = vm.globals_of(module.path) if module else None
    # A name that is added to a module in this way is most often there for `pickle`.
    if isinstance(text, str) and not (frame and text not in frame.cells):
        store(vm, receiver, text, value, site)
        return
    reason = Reason(Why.REFLECTION, site, "setattr")
    vm.escape([value], reason, site)
    for target in receiver.of(Instance):
        forget(vm, target, reason)


def forget(vm: Machine, target: Instance, reason: Reason) -> None:
    """Any constant that an object holds, or takes from its class, may have been replaced."""
    if isinstance(target, Seq) or Mapping.REST in target.cells:
        return
    tables = [target.cells, *(cls.cells for cls in (target.cls.lineage if target.cls else ()))]
    if target.home is not None and not any(v.only(Const) for t in tables for v in t.values()):
        return  # A write would stop its module from being shared.
    forget_named(vm, target, list(target.cells), reason)
    vm.state.write(target.cells, Mapping.REST, unknown(reason))


def forget_named(vm: Machine, target: Instance, names: Iterable[Hashable], reason: Reason) -> None:
    for name in names:
        if (old := target.cells.get(name)) and old.only(Const):
            vm.state.write(target.cells, name, either([old, unknown(reason)]))
