"""The kinds of Python object that a value can hold."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from precision_lint.interpreter.state import Exits
from precision_lint.interpreter.values import (
    ABSENT,
    NONE,
    Cells,
    Const,
    Unknown,
    Value,
    join,
    one,
    unknown,
)
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Binding = Literal["function", "staticmethod", "classmethod", "property"]


class Api(NamedTuple):
    """A name from outside the project.

    `path` is as the user reached it, and `name` is the same for all its spellings. Only a name
    that differs between versions has an `origin`, where its path was completed. `holder` is the
    import or stored expression which that spelling goes through.
    """

    path: str
    name: str
    origin: Site | None = None
    holder: Site | None = None


class ProjectModule(NamedTuple):
    """A module of the project: its file, or the folder of a namespace package."""

    path: Path


class Imported(NamedTuple):
    """A name imported from a module of the project, looked up when it is first used."""

    module: ProjectModule
    name: str


class Frame:
    """A scope that is being run."""

    function: Function | None = None
    exits: Exits | None = None
    loop: tuple[Exits, Exits, int] | None = None
    """The ways out of the innermost loop and of its turn, and how many cleanups lie outside it."""
    cleanups: tuple[Callable[[], object], ...] = ()
    """The `finally` blocks and context managers that leaving would run, the innermost last."""
    methods: list[Function] | None = None
    """Set in the body of a class."""
    captured = False
    is_importing = False
    """Whether it is the globals of a module whose top level is still running."""
    private = False
    """Set in the globals of a module that this entry point runs or changes in a way of its own."""
    declared: dict[str, Frame] | None = None
    on_yield: Callable[[Value], None] | None = None
    tensors: dict[ast.AST, bool] | None = None
    """In a layer, each target that is assigned a tensor, and whether its dtype was always known."""

    def __init__(self, module: Module, cells: Cells, parent: Frame | None = None) -> None:
        self.module = module
        self.cells = cells
        self.parent = parent

    def __getstate__(self) -> None:
        return None


class Postponed:
    """A definition in an imported module, or the default of its field. It is run on first use."""

    def __init__(self, site: Site, frame: Frame) -> None:
        self.site = site
        self.frame = frame
        self.value: Value | None = None
        """What it came to, if the module's own top level needed it."""


class Function:
    defaults: dict[str, Value] | None = None
    owner: Class | None = None
    binding: Binding = "function"
    setter: Value | None = None
    contract: object = None
    """What the framework calls with the same arguments first, to check them."""
    remembers: Cells | None = None
    """The results of a function under `lru_cache` or `cached_property`."""
    home: Cells | None = None
    portable_name: str | None = None
    """The name that leads to it in its module, or "" if there is none. See `keys.py`."""

    def __init__(self, node: FunctionNode, closure: Frame) -> None:
        self.node = node
        self.closure = closure
        self.site = closure.module.sites[node]
        self.name: str = getattr(node, "name", "<lambda>")
        self.key: tuple[str, str] = closure.function.key if closure.function else ("", self.name)
        """The definition of the outline that it is, or is a part of."""

    def captured(self) -> dict[str, Value]:
        """The variables that it names of the functions around it."""
        found: dict[str, Value] = {}
        frame = self.closure
        while frame.parent is not None:
            names = frame.module.variables(self.node)
            found = {name: frame.cells[name] for name in names if name in frame.cells} | found
            frame = frame.parent
        return found

    def __getstate__(self) -> dict[str, object]:
        return {"site": self.site}


class Class:
    home: Cells | None = None
    portable_name: str | None = None

    def __init__(self, site: Site, bases: Sequence[object], body: Frame) -> None:
        self.site = site
        self.bases = bases
        self.has_fixed_bases = True
        """Whether each base is the same class on every path."""
        self.cells = body.cells
        self.methods = body.methods or []
        self.is_local = body.parent is not None and body.parent.function is not None
        self.fields: list[str] | None = None
        order: list[object] = [self]
        for base in bases:
            inherited = base.order if isinstance(base, Class) else [base]
            order = [known for known in order if known not in inherited] + inherited
        self.order: list[object] = order
        self.lineage: list[Class] = [cls for cls in order if isinstance(cls, Class)]
        """This class and those of its ancestors that the project defines."""
        self.reached_from: dict[Function, list[Function]] = {}
        """For some methods, all that they may call on `self`."""

    def __getstate__(self) -> dict[str, object]:
        kept = ("site", "bases", "has_fixed_bases", "lineage", "method_names")
        return {name: getattr(self, name) for name in kept}

    @cached_property
    def method_names(self) -> frozenset[str]:
        return frozenset[str]().union(*(cls.methods_named for cls in self.lineage))

    @cached_property
    def methods_named(self) -> dict[str, list[Function]]:
        """Its own. A property's getter and setter have one name."""
        found: dict[str, list[Function]] = {}
        for method in self.methods:
            found.setdefault(method.name, []).append(method)
        return found

    @cached_property
    def stored_names(self) -> frozenset[str]:
        """The attributes that its own body may store, by assignment or by name."""
        nodes = syntax.walk(self.site.node)
        stores = (n for n in nodes if type(n) is ast.Attribute and type(n.ctx) is ast.Store)
        named = (n.value for n in nodes if type(n) is ast.Constant and type(n.value) is str)
        return frozenset([*(store.attr for store in stores), *named])

    def find(self, name: str, after: Class | None = None) -> Value | None:
        """Look a name up in the classes of the project, in method resolution order."""
        lineage = self.lineage
        if after is not None and after in lineage:
            lineage = lineage[lineage.index(after) + 1 :]
        for owner in lineage:
            if name in owner.cells:
                return owner.cells[name]
        return None


class Pending(NamedTuple):
    """A constructor that has not run yet: its arguments, and the settings to run it under."""

    args: Args
    settings: tuple[tuple[str, Value], ...]


class Instance(Unknown):
    """An object whose attributes are followed. Those never stored are unknown."""

    described_by: ClassVar[tuple[str, ...] | None] = ("cls",)
    cells: Cells
    cls: Class | None = None
    pending: Pending | None = None
    registry: Module | None = None
    """The module that left this container empty, for others to fill."""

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


class Namespace(NamedTuple):
    """What `globals()`, `vars(x)` and `x.__dict__` give."""

    owner: object
    site: Site


class Generator(Unknown):
    """A generator, whose code runs when something takes from it."""

    described_by = None

    def __init__(self, body: Callable[[Callable[[Value], None]], object]) -> None:
        self.body = body
        """Runs the code, and passes on each value that it yields."""
        self.started = self.running = False

    def __getstate__(self) -> dict[str, object]:
        return {}

    def values(self) -> Value:
        return join(self.in_order())

    def in_order(self) -> list[Value]:
        found: list[Value] = []
        if not self.running:
            self.started = self.running = True
            self.body(found.append)
            self.running = False
        return found or [unknown()]


class Parts(NamedTuple):
    """The elements of a sequence. Unless `exact`, their number and order are not known."""

    values: tuple[Value, ...]
    exact: bool = True
    written: bool = False
    """Whether they were written out, so that no loop has had a say in how many there are."""


class Seq(Instance):
    """A list, tuple, set or iterator."""

    described_by = ("kind",)

    def __init__(self, cells: Cells, kind: type, parts: Value) -> None:
        self.cells, self.kind = cells, kind
        cells["parts"] = parts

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

    bound_at: Site | None = None
    """The call of `functools.partial` that gave some of them."""
    unpacked: tuple[Value, ...] = ()
    """The sequences that follow the `positional` ones, from the first `*` of unknown length on."""
    unknown: frozenset[str] = frozenset()
    """The parameters that may have been given anything, and so do not take their defaults."""

    def __init__(
        self,
        positional: Sequence[Value] = (),
        keywords: dict[str, Value] | None = None,
        more: bool = False,
    ) -> None:
        self.positional = positional
        self.keywords = keywords or {}
        self.more = more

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
        made = Args([*leading, *self.positional], self.keywords, self.more)
        made.unknown = self.unknown
        return made

    def rest(self) -> Args:
        return Args(self.positional[1:], self.keywords, self.more)


def present_or(value: Value, default: Value | Callable[[], Value]) -> Value:
    """A dictionary entry, with the default on the paths that did not store it."""
    for found, _ in value.options:
        if found is ABSENT:
            break
    else:
        return value
    other = default() if callable(default) else default
    return value.map(lambda item: other if item is ABSENT else one(item))


def held_by(item: object) -> list[Value]:
    """The values that an object holds directly."""
    if isinstance(item, Parts):
        return list(item.values)
    if isinstance(item, Bound | Method):
        return [one(item.receiver)]
    if isinstance(item, Partial):
        return [item.function, *item.args.values()]
    cells = item.cells if isinstance(item, Unknown) else None
    held = list(cells.values()) if cells else []
    return (
        held + item.pending.args.values() if isinstance(item, Instance) and item.pending else held
    )


def within(values: Iterable[Value]) -> Iterator[object]:
    """All the possibilities of some values, and all that those hold, however deep."""
    seen, pending = set(), list(values)
    for value in pending:
        for item, _ in value.options:
            if type(item) is Const:
                yield item
            elif id(item) not in seen:
                seen.add(id(item))
                yield item
                function = item.function if type(item) is Bound else item
                pending += function.captured().values() if type(function) is Function else ()
                pending += held_by(item)
