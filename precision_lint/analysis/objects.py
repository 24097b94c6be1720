"""The kinds of Python object that a value can hold."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from precision_lint.analysis.modules import Module, Site
from precision_lint.analysis.state import ABSENT, Cells, Exits
from precision_lint.analysis.values import NONE, Unknown, Value, join, one, unknown
from precision_lint.keras.symbols import Symbol, identify

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Api:
    """A name from outside the project.

    `path` is as the user reached it, and `name` is the same for all its spellings. For a symbol
    of the mixed-precision API, `origin` is where the path was completed, and `holder` is the
    import or stored expression which that spelling goes through.
    """

    __slots__ = ("holder", "name", "origin", "path", "symbol")

    def __init__(self, path: str, origin: Site | None = None, holder: Site | None = None) -> None:
        self.path = path
        self.symbol: Symbol | None
        self.name, self.symbol = identify(path)
        self.origin = origin if self.symbol else None
        self.holder = holder

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Api) and (self.path, self.origin) == (other.path, other.origin)

    def __hash__(self) -> int:
        return hash(self.path)


class ProjectModule(NamedTuple):
    """A module of the project: its file, or the folder of a namespace package."""

    path: Path


class Deferred(NamedTuple):
    """A name imported from a module of the project, looked up when it is first used."""

    module: ProjectModule
    name: str


class Unrun(NamedTuple):
    """A class of an imported module, or the default of its field, which is run on first use."""

    node: ast.ClassDef | ast.Call
    frame: Frame


class Frame:
    """A scope that is being run."""

    __slots__ = (
        "captured",
        "cells",
        "declared",
        "exits",
        "function",
        "is_class",
        "loop",
        "module",
        "parent",
        "stars",
        "yielded",
    )

    def __init__(self, module: Module, cells: Cells, parent: Frame | None = None) -> None:
        self.module = module
        self.cells = cells
        self.parent = parent
        self.function: Function | None = None
        self.exits: Exits | None = None
        self.loop: tuple[Exits, Exits] | None = None
        self.is_class = False
        self.captured = False
        self.declared: dict[str, Frame] | None = None
        self.stars: tuple[Api | ProjectModule, ...] = ()
        self.yielded: Generator | None = None

    def site(self, node: ast.AST) -> Site:
        return self.module.sites[node]


class Function:
    __slots__ = ("closure", "defaults", "kind", "node", "owner")

    def __init__(self, node: FunctionNode, closure: Frame) -> None:
        self.node = node
        self.closure = closure
        self.defaults: dict[str, Value] | None = None
        self.owner: Class | None = None
        self.kind = "function"  # or staticmethod, classmethod, property


class Class:
    def __init__(self, site: Site, bases: Sequence[object], cells: Cells) -> None:
        self.site = site
        self.bases = bases
        self.has_fixed_bases = True
        """Whether each base is the same class on every path."""
        self.cells = cells
        self.fields: list[str] | None = None
        order: list[object] = [self]
        for base in bases:
            inherited = base.order if isinstance(base, Class) else [base]
            order = [known for known in order if known not in inherited] + inherited
        self.order: list[object] = order

    @property
    def lineage(self) -> list[Class]:
        """This class and those of its ancestors that the project defines."""
        return [cls for cls in self.order if isinstance(cls, Class)]

    def find(self, name: str, after: Class | None = None) -> Value | None:
        """Look a name up in the classes of the project, in method resolution order."""
        start = self.order.index(after) + 1 if after in self.order else 0
        for owner in self.order[start:]:
            if isinstance(owner, Class) and name in owner.cells:
                return owner.cells[name]
        return None


class Instance(Unknown):
    """An object whose attributes are followed. Those never stored are unknown."""

    def __init__(self, cells: Cells, cls: Class | None = None) -> None:
        self.cells = cells
        self.cls = cls


class Options(Instance):
    """An argument parser, and the namespace that it returns."""

    METHODS = ("add_", "parse_", "set_defaults")


class Bound(NamedTuple):
    function: Function
    receiver: object


class Method(NamedTuple):
    """A method that the project does not define."""

    receiver: object
    name: str


class Super(NamedTuple):
    owner: Class
    receiver: object


class Partial(NamedTuple):
    function: Value
    args: Args
    site: Site


class Generator(NamedTuple):
    """What a generator yields first, and the policy then, for use as a context manager."""

    value: Value
    policy: Value


class Parts(NamedTuple):
    """The elements of a sequence. Unless `exact`, their number and order are not known."""

    values: tuple[Value, ...]
    exact: bool = True


class Seq(Instance):
    """A list, tuple, set or iterator."""

    def __init__(self, cells: Cells, kind: type) -> None:
        self.cells, self.cls = cells, None
        self.kind = kind

    @property
    def parts(self) -> Value:
        return self.cells["parts"]

    def exactly(self) -> tuple[Value, ...] | None:
        parts = self.cells["parts"].only(Parts)
        return parts.values if parts is not None and parts.exact else None

    def contents(self) -> list[Value]:
        return [value for parts in self.parts.of(Parts) for value in parts.values]

    def element(self) -> Value:
        found = [v.when(c) for parts, c in self.parts.cases(Parts) for v in parts.values]
        joined = join(found) if found else unknown()
        return joined if joined.options else unknown()


class Mapping(Instance):
    """A dictionary. Its cells are keyed by possibility, and `REST` holds entries of unknown key."""

    REST: Hashable = "..."

    def contents(self) -> list[Value]:
        return list(self.cells.values())

    def entries(self) -> dict[Hashable, Value]:
        return {key: value for key, value in self.cells.items() if key != self.REST}


class Args:
    """The evaluated arguments of a call. `more` means that a `*` or `**` may add others."""

    __slots__ = ("bound_at", "keywords", "more", "positional")

    def __init__(
        self,
        positional: Sequence[Value] = (),
        keywords: dict[str, Value] | None = None,
        more: bool = False,
    ) -> None:
        self.positional = positional
        self.keywords = keywords or {}
        self.more = more
        self.bound_at: Site | None = None
        """The call of `functools.partial` that gave some of them."""

    def get(self, position: int | None, *names: str) -> Value | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        for name in names:
            if name in self.keywords:
                return present_or(self.keywords[name], NONE)
        return None

    def first(self, *names: str) -> Value:
        return self.get(0, *names) or unknown()

    def values(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()]

    def after(self, *leading: Value) -> Args:
        return Args([*leading, *self.positional], self.keywords, self.more)


def present_or(value: Value, default: Value) -> Value:
    """A dictionary entry, with the default on the paths that did not store it."""
    for found, _ in value.options:
        if found is ABSENT:
            return value.map(lambda item: default if item is ABSENT else one(item))
    return value


def sequence(run: Run, values: Sequence[Value], kind: type = list, exact: bool = True) -> Value:
    made = Seq(run.state.cells(), kind)
    made.cells["parts"] = one(Parts(tuple(values), exact))
    return one(made)
