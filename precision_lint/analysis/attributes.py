"""Reads and stores attributes."""

from __future__ import annotations

import ast
from functools import cache, partial
from typing import TYPE_CHECKING

from precision_lint.analysis import containers, imports
from precision_lint.analysis.constants import compute
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import (
    Api,
    Args,
    Bound,
    Class,
    Function,
    Instance,
    Mapping,
    Method,
    Options,
    ProjectModule,
    Seq,
    Super,
)
from precision_lint.analysis.values import Const, Unknown, Value, const, one
from precision_lint.analysis.versions import Version
from precision_lint.keras.vocabulary import CONSTANTS, WATCHED_ATTRIBUTES

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


def read(run: Run, receiver: Value, name: str, site: Site) -> Value:
    if name in WATCHED_ATTRIBUTES:
        run.keras.note_access(receiver, name, site, stored=False)
    if len(receiver.options) == 1 and not receiver.options[0][1]:
        found = _read(run, name, site, receiver.options[0][0])
    else:
        found = receiver.map(partial(_read, run, name, site))
    return found.given(run.state.path) if len(found.options) > 1 else found


def _read(run: Run, name: str, site: Site, item: object) -> Value:
    if isinstance(item, Api):
        return _outside(run, item, name, site)
    if name in containers.METHODS and isinstance(item, Seq | Mapping):
        return one(Method(item, name))
    if isinstance(item, Options) and name.startswith(Options.METHODS) and name not in item.cells:
        return one(Method(item, name))
    if isinstance(item, Unknown):
        return own(run, item, name, site) or run.keras.attribute(item, name, site)
    if isinstance(item, ProjectModule):
        return imports.member(run, item, name, site) or run.derived(item, name)
    if isinstance(item, Class):
        found = const(vars(item.site.node)["name"]) if name == "__name__" else item.find(name)
        return _bound(run, found, item, site) if found else one(Method(item, name))
    if isinstance(item, Super):
        cls = item.receiver.cls if isinstance(item.receiver, Instance) else None
        found = (cls or item.owner).find(name, after=item.owner)
        return (
            _bound(run, found, item.receiver, site) if found else one(Method(item.receiver, name))
        )
    if isinstance(item, Const):
        if isinstance(item.value, Version):
            return compute(run, lambda v: v.part(name), [item]) or run.derived(item, name)
        return one(Method(item, name))
    return run.keras.attribute(item, name, site)


def own(run: Run, item: Unknown, name: str, site: Site) -> Value | None:
    """An attribute that the project stored on an object or defined on its class."""
    cells = item.cells if isinstance(item, Instance) else run.cells_of(item)
    if cells is not None and name in cells and not isinstance(item, Seq):
        return imports.resolved(run, cells[name], site)
    if isinstance(item, Instance) and item.cls is not None:
        found = one(item.cls) if name == "__class__" else item.cls.find(name)
        if found is not None:
            return _bound(run, found, item, site)
    return None


def _bound(run: Run, found: Value, receiver: object, site: Site) -> Value:
    def bind(member: object) -> Value:
        if not isinstance(member, Function) or member.kind == "staticmethod":
            return one(member)
        if member.kind == "classmethod":
            cls = receiver.cls if isinstance(receiver, Instance) else receiver
            return one(Bound(member, cls))
        if isinstance(receiver, Class):
            return one(member)
        method = one(Bound(member, receiver))
        return run.call(method, Args(), site) if member.kind == "property" else method

    return imports.resolved(run, found, site).map(bind)


def _outside(run: Run, base: Api, name: str, site: Site) -> Value:
    if base.name == "absl.flags" and name == "FLAGS":
        return one(run.flags)
    if base.origin is None and base.holder is None and (plain := _plain(base.path, name)):
        return plain
    chained = isinstance(site.node, ast.Attribute) and base.origin == site.at(site.node.value)
    holder = base.holder if chained or base.origin is None else base.origin
    item = Api(f"{base.path}.{name}", site, holder)
    return run.keras.constant(item, site) or one(item)


@cache
def _plain(base: str, name: str) -> Value | None:
    """A name from outside that means the same at every site, as nearly all do."""
    item = Api(f"{base}.{name}")
    return None if item.symbol or item.name in CONSTANTS else one(item)


def store(run: Run, receiver: Value, name: str, value: Value, site: Site) -> None:
    if name in WATCHED_ATTRIBUTES:
        run.keras.note_access(receiver, name, site, stored=True)
    # Where the receiver is one of several objects, each is the only one that its runs can see.
    for item, _ in receiver.options:
        cells = None
        if isinstance(item, Class):
            cells = item.cells
        elif isinstance(item, ProjectModule):
            frame = imports.globals_of(run, item.path)
            cells = frame.cells if frame else None
        elif isinstance(item, Unknown) and not isinstance(item, Seq | Mapping):
            cells = run.cells_of(item, create=True)
        if cells is not None:
            run.state.write(cells, name, value)
