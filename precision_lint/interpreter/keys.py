"""Describes the inputs and the result of a call as small, plain data, and builds values from that.

Calls share a summary if their descriptions are equal, so a description leaves out all that cannot
change a dtype. These two calls have the same one:

    Block(256, name="first")(x, mask)       a `Block` made with some integer, called on a float16
    Block(128, name="second")(y, other)     tensor and on something unknown

Of the conditions under which a possibility holds, only its *modes* are kept. If the policy is
float16 or bfloat16 by some flag, the description says that `x` is float16 in the first mode, and
nothing of the flag.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from precision_lint.interpreter.machine import Machine, NeedsContext
from precision_lint.interpreter.modes import Modes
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
    Partial,
    Parts,
    Pending,
    Postponed,
    ProjectModule,
    Seq,
    Super,
    within,
)
from precision_lint.interpreter.reasons import UNMODELLED, Reason
from precision_lint.interpreter.semantics import Origins
from precision_lint.interpreter.values import (
    ALWAYS,
    NEVER,
    Cells,
    Condition,
    Const,
    Marker,
    Number,
    Overflow,
    Unknown,
    Value,
    compatible,
    either,
    join,
    one,
)
from precision_lint.workspace import syntax

MAX_DEPTH = 5
MAX_ELEMENTS = 16
"""A container or an object with more entries than this is not described entry by entry."""

Code = Hashable
Option = tuple[object, Condition]

_PLAIN = frozenset({type(None), bool, int, float, str, type, type(...), Api, Marker})
_TUPLES = frozenset({tuple, Bound, Partial, Parts, Pending})
_OF_TENSORS = UNMODELLED._replace(of_tensors=True)


class _Const(NamedTuple):
    kind: type
    value: object
    versioned: bool


class _Unknown(NamedTuple):
    reason: Reason | None


class _Value(NamedTuple):
    options: tuple[tuple[Code, tuple[int, ...]], ...]
    """Each possibility, and the modes in which it does not hold."""


class _Object(NamedTuple):
    kind: type
    fields: tuple[tuple[str, Code], ...]
    cells: tuple[tuple[Code, Code], ...] | None
    optional: bool


class _Tuple(NamedTuple):
    kind: type
    parts: tuple[Code, ...]


class _Args(NamedTuple):
    positional: tuple[Code, ...]
    keywords: tuple[tuple[str, Code], ...]
    more: bool
    unknown: tuple[str, ...]


class _Named(NamedTuple):
    """A function or class, by a name that holds in every process."""

    path: Path
    name: str


class _Input(NamedTuple):
    """In a result, an object that the call was given."""

    number: int


class Describer:
    """`exact` keeps every constant. Otherwise only those stay that may select a dtype, an
    activation, an epsilon or a fill.

    Raises `NeedsContext` for what cannot be described, such as an optimizer or a closure.
    """

    def __init__(self, vm: Machine, modes: Modes, exact: bool) -> None:
        self._vm, self._path, self._exact = vm, vm.state.path, exact
        self.modes = modes
        self.objects: list[object] = []
        """The unknowns and objects that were described, in the order of `Builder.objects`."""
        self.is_portable = True
        """Whether the description means the same for every entry point."""

    def value(self, value: Value, depth: int = 0) -> Code:
        options = value.options
        if len(options) == 1 and not (options[0][1] and self.modes.matter):
            return _Value(((self.item(options[0][0], depth), ()),))
        options = value.given(self._path).options
        live = [option for option in options if NEVER not in option[1]] or list(options)
        if self.modes.left_out:
            held = [o for o in live if len(self.modes.excluded(o[1])) < len(self.modes)]
            live = held or [(Unknown(), ALWAYS)]
        described: dict[tuple[Code, tuple[int, ...]], None] = {}
        for item, condition in live if self._exact else self._simplified(live):
            count = len(self.objects)
            option = self.item(item, depth), self.modes.excluded(condition)
            if option in described:
                del self.objects[count:]
            elif len(self.objects) == count:  # The same plain thing in several modes is one.
                for other in [each for each in described if each[0] == option[0]]:
                    del described[other]
                    option = option[0], tuple([n for n in option[1] if n in other[1]])
            described[option] = None
        return _Value(tuple(described))

    def _simplified(self, options: list[Option]) -> list[Option]:
        """Tensors come in a fixed order. What says no more than another possibility goes."""
        framework = self._vm.framework
        alike: dict[tuple[str, tuple[int, ...]], dict[object, Condition]] = {}
        others = []
        for item, condition in options:
            if fixpoint_key := framework.fixpoint_key(item):
                alike.setdefault((str(fixpoint_key), self.modes.excluded(condition)), {})[item] = (
                    condition
                )
            else:
                others.append((item, condition))
        vague = [
            item for item, _ in others if type(item) is Unknown or framework.is_unknown_tensor(item)
        ]
        if vague and len(options) > 1:
            others = [o for o in others if o[0] not in vague and not _is_untracked(o[0])]
            others.append((vague[0] if type(vague[0]) is Unknown else Unknown(), ALWAYS))
        groups = (alike[key] for key in sorted(alike))
        return [
            (i, each[i]) for each in groups for i in framework.representatives([*each])
        ] + others

    def args(self, args: Args, depth: int = 0) -> Code:
        positional = tuple([self.value(value, depth) for value in args.positional])
        named = sorted(args.keywords.items())
        keywords = [(k, self.value(v, depth)) for k, v in named if self._exact or k != "name"]
        return _Args(positional, tuple(keywords), args.more, tuple(sorted(args.unknown)))

    def item(self, item: Any, depth: int = 0) -> Code:
        kind = type(item)
        if kind is Const:
            vague = None if self._exact else _blurred(item.value)
            return self._object(vague, depth) if vague else _exactly(item)
        if kind in _PLAIN:
            return item  # type: ignore[no-any-return]
        if kind is Value:
            return self.value(item, depth)
        if isinstance(item, Unknown):
            return self._object(item, depth)
        if kind is Function or kind is Class:
            return self._definition(item)
        if kind is Args:
            return self.args(item, depth + 1)
        if kind is Parts and len(item.values) > MAX_ELEMENTS:
            item = Parts((join(item.values),), exact=False)
        if kind in _TUPLES:
            return _Tuple(kind, tuple([self.item(part, depth) for part in item]))
        if kind is Method:
            return self._left_out(item)
        if kind in (Namespace, Postponed, Super):
            raise NeedsContext
        return self._of_framework(item)

    def _of_framework(self, item: object) -> Code:
        return self._vm.framework.summary_key(item)

    def _definition(self, item: Function | Class) -> Code:
        is_local = item.is_local if isinstance(item, Class) else item.closure.parent is not None
        if is_local and item.home is None:
            raise NeedsContext
        if item.portable_name is None:
            name, site = syntax.defined_name(item.site.node), item.site
            is_shared = item.home is not None and not is_local
            found = is_shared and self._vm.defined_in(ProjectModule(site.module.path), name, site)
            item.portable_name = name if found and found.only(object) is item else ""
        if not item.portable_name or item.site.module in self._vm.private_modules:
            self.is_portable = False
            return item
        return _Named(item.site.module.path, item.portable_name)

    def _object(self, item: Unknown, depth: int) -> Code:
        kind = type(item)
        if kind is Unknown and not (item.cells and (self._exact or _says_something(item.cells))):
            self.objects.append(item)
            return _Unknown(self._reason(item))
        if item.described_by is None or getattr(item, "registry", None):
            raise NeedsContext
        is_built = self._vm.framework.is_layer(item) and item.cls and not item.pending
        if is_built:
            raise NeedsContext
        cells = item.cells
        if depth > MAX_DEPTH or kind is Overflow or (cells and len(cells) > MAX_ELEMENTS):
            return self._left_out(item)
        self.objects.append(item)
        fields = [(name, self.item(getattr(item, name), depth)) for name in item.described_by]
        if cells is None:
            return _Object(kind, tuple(fields), None, False)
        # A table of names is looked up by them, as a tuple is by position.
        entries = [(self._key(key), self.value(value, depth + 1)) for key, value in cells.items()]
        return _Object(kind, tuple(fields), tuple(entries), cells.optional)

    def _key(self, key: object) -> Code:
        if type(key) is Const:
            return _exactly(key)
        if isinstance(key, Unknown):
            raise NeedsContext
        return self.item(key)

    def _reason(self, item: Unknown) -> Reason | None:
        return item.reason if item.reason.by_name else None

    def _left_out(self, item: object) -> Code:
        """It stands as an unknown, unless it holds something that the framework follows."""
        is_object = isinstance(item, Instance) and not isinstance(item, Seq | Mapping)
        for inner in within([one(item)]):
            is_setting = is_object and type(inner) in (Api, Const)
            if not is_setting and self._vm.framework.is_relevant(inner):
                raise NeedsContext
        self.objects.append(item)
        return _Unknown(None)


class ResultDescriber(Describer):
    """Describes what a summary returns, given the `Builder` that made its inputs."""

    def __init__(self, vm: Machine, inputs: Builder) -> None:
        super().__init__(vm, inputs.modes, exact=True)
        self._inputs = {item: number for number, item in enumerate(inputs.objects)}

    def _object(self, item: Unknown, depth: int) -> Code:
        number = self._inputs.get(item)
        return super()._object(item, depth) if number is None else _Input(number)

    def _reason(self, item: Unknown) -> Reason | None:
        if self._vm.watched or item.reason.by_name:
            return item.reason
        return _OF_TENSORS if item.reason.of_tensors else None

    def _of_framework(self, item: object) -> Code:
        return self._vm.framework.summary_result(item)


def _says_something(cells: Cells) -> bool:
    items = (item for value in cells.values() for item in value.items)
    return any(type(item) is not Unknown or item.cells for item in items)


def _is_untracked(item: object) -> bool:
    if type(item) is Const:
        return item.value is None or (isinstance(item.value, int) and abs(item.value) <= 256)
    return type(item) is Number and not item.about


def _exactly(constant: Const) -> Code:
    return _Const(type(constant.value), constant.value, constant.versioned)


def _blurred(constant: object) -> Unknown | None:
    """What stands for a size, a rate or a text. Only how large a count is still matters."""
    if type(constant) is str:
        return None if len(constant) < 24 and " " not in constant else Unknown()
    if (type(constant) is not int and type(constant) is not float) or constant < 0:
        return None
    if 0 < constant < 1e-3 or constant > 65504 or constant != constant:
        return None
    return Number(type(constant), 0 if constant <= 256 else 2048 if constant <= 2049 else 4096)


class Builder:
    """Makes new values from descriptions. `inputs` are the objects that a result may name, and
    `origins` say where the modes were set that it knows only by name.
    """

    def __init__(
        self, vm: Machine, modes: Modes, inputs: Sequence[object] = (), origins: Origins = ()
    ) -> None:
        self._vm, self.modes, self._inputs, self._origins = vm, modes, inputs, origins
        self.objects: list[Any] = []

    def item(self, code: Any) -> Any:
        kind = type(code)
        if kind is _Value:
            return self._value(code)
        if kind is _Const:
            return Const(code.value, code.versioned)
        if kind is _Unknown:
            self.objects.append(item := Unknown())
            if code.reason:
                item.reason = code.reason
            return item
        if kind is _Object:
            return self._object(code)
        if kind is _Tuple:
            return tuple.__new__(code.kind, map(self.item, code.parts))
        if kind is _Args:
            positional = [*map(self.item, code.positional)]
            made = Args(positional, {k: self.item(v) for k, v in code.keywords}, code.more)
            made.unknown = frozenset(code.unknown)
            return made
        if kind is _Named:
            return self._definition(code)
        if kind is _Input:
            return self._inputs[code.number]
        return self._vm.framework.placed(code, self._origins) if self._origins else code

    def _definition(self, code: _Named) -> object:
        top = self._vm.workspace.module(code.path).top
        found = self._vm.defined_in(ProjectModule(code.path), code.name, top)
        if not (definition := found and (found.only(Class) or found.only(Function))):
            raise NeedsContext
        return definition

    def _object(self, code: _Object) -> object:
        made: Any = object.__new__(code.kind)
        self.objects.append(made)
        for name, field in code.fields:
            setattr(made, name, self.item(field))
        if code.cells is not None:
            made.cells = self._vm.state.cells(optional=code.optional)
            for key, value in code.cells:
                key = self.item(key)
                made.cells[key] = self.item(value)
        return made

    def _value(self, code: _Value) -> Value:
        if len(code.options) == 1 and not code.options[0][1] and not self._is_partial(code):
            return one(self.item(code.options[0][0]))
        items = [self.item(item) for item, _ in code.options]
        is_partial = self._is_partial(code)
        guards = [
            self.modes.apart_from(excluded) if excluded or is_partial else [ALWAYS]
            for _, excluded in code.options
        ]
        values = [Value(tuple([(i, c) for c in g])) for i, g in zip(items, guards, strict=True)]
        overlap = any(
            compatible(a, b) for one, other in combinations(guards, 2) for a in one for b in other
        )
        # A test of the value can narrow it only if its possibilities exclude each other.
        built = either(values) if overlap else Value(sum((v.options for v in values), ()))
        if is_partial:
            rest = Unknown()
            built = Value((*built.options, *((rest, way) for way in self.modes.left_out)))
        return built if built.options else one(Unknown())

    def _is_partial(self, code: _Value) -> bool:
        """Whether it holds tensors, of which nothing is known in the mode that was left out."""
        return bool(self.modes.left_out) and any(
            self._vm.framework.fixpoint_key(item) for item, _ in code.options
        )
