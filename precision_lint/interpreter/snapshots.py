"""Turns values, and all that they reach, into data that can be compared and made real again.

Objects are numbered in the order in which they are met, so two sets of arguments that differ only
in which unknowns they hold come out equal. What every entry point shares is kept as it is.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from typing import Any, NamedTuple

from precision_lint.interpreter.machine import Machine, NeedsContext
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Bound,
    Class,
    Frame,
    Function,
    Instance,
    Method,
    Namespace,
    Partial,
    Parts,
    Postponed,
    Super,
)
from precision_lint.interpreter.values import (
    ALWAYS,
    NEVER,
    Answer,
    Cells,
    Condition,
    Const,
    Marker,
    Number,
    Unknown,
    Value,
    compatible,
)
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

Code = Any
"""An object's number, negative if it is a link, or a tuple that begins with one of these tags."""
_ITSELF, _CONST, _VALUE, _DERIVED, _TUPLE, _ARGS = range(6)
_TUPLES = frozenset({tuple, Bound, Method, Namespace, Partial, Parts, Super})
_PLAIN = frozenset({type(None), bool, str, type, Api, Marker, Postponed})


class Choice(Unknown):
    """Stands, in a summary, for which of these conditions of its caller's holds."""

    meanings: Sequence[Condition] = ()

    def __init__(self, meanings: Sequence[Condition]) -> None:
        self.meanings = meanings


class Shape:
    """The contents of an object that stays packed. Equal ones are one object."""

    def __init__(self, nodes: Sequence[Code], contents: Code) -> None:
        self.nodes = nodes
        self.contents = contents


class Parcel(NamedTuple):
    """A shape, and the outside objects that it refers to."""

    vm: Machine
    shape: Shape
    links: Sequence[object]
    born: int

    def unpack(self, owner: Instance) -> Cells:
        unpacker = Unpacker(self.vm, self.shape.nodes, [owner, *self.links], self.born)
        return unpacker.cells(self.shape.contents)


def modules_in(code: Code) -> set[Module]:
    found, pending, seen = set(), [code], set()
    for part in pending:
        if isinstance(part, tuple | list | frozenset):
            pending += part
        elif type(part) is Shape and part not in seen:
            seen.add(part)
            pending += part.nodes, part.contents
        elif isinstance(part, Site | Frame):
            found.add(part.module)
        elif isinstance(part, Function | Class | Postponed):
            found.add(part.site.module)
    return found


class Packer:
    """Without `outside`, it packs the inputs of a call, as they are on `path`. With it, what the
    call left, in which the objects in `outside` are links.
    """

    def __init__(
        self,
        vm: Machine,
        shapes: dict[Hashable, Shape],
        outside: Container[object] | None = None,
        path: Condition = ALWAYS,
    ) -> None:
        self.vm, self.shapes, self.outside, self.path = vm, shapes, outside, path
        self.numbers: dict[object, int] = {}
        self.nodes: list[Code] = []
        self.objects: list[Any] = []
        self.links: list[object] = []
        self.limit = 0
        self.tested: set[Unknown] | None = None
        self._choices: dict[tuple[Condition, ...], list[Condition]] = {}
        self._settings: list[tuple[Answer, Condition]] = []
        self._preferred: list[tuple[Condition, ...]] = []
        self.reached: set[object] = set()
        """The objects inside the shapes that it made."""
        self.enclosing: frozenset[object] = frozenset()
        """The objects whose shapes this one is a part of. A way back to one of them is a link."""

    def value(self, value: Value) -> Code:
        options = value.options
        if len(options) == 1 and not options[0][1]:
            return _VALUE, self.item(options[0][0]), ALWAYS
        options = value.given(self.path).options
        items = [self.item(item) for item, _ in options]
        conditions = [condition - self.path for _, condition in options]
        if self.outside is None:
            conditions = self._simplified(tuple(conditions))
        code: list[Code] = [_VALUE]
        for item, condition in zip(items, conditions, strict=True):
            code += item, frozenset([(self.item(q), answer) for q, answer in condition])
        return tuple(code)

    def _simplified(self, conditions: tuple[Condition, ...]) -> list[Condition]:
        """How the caller came to each possibility is left out. What stays is that there is a
        choice, how it goes with the settings, and what it says of the other inputs.
        """
        if len(conditions) < 2:
            return [ALWAYS]
        known = self._choices.get(conditions)
        if known is None:
            ours = Choice(conditions)
            known = self._choices[conditions] = []
            for index, condition in enumerate(conditions):
                kept = {a for a in condition if a == NEVER or self._is_anchored(a[0])}
                kept.update(a for a, other in self._settings if not compatible(condition, other))
                known.append(frozenset({*kept, (ours.derive(Const(index)), True)}))
        return known

    def prefer(self, setting: Value) -> None:
        """Keep track of how all other possibilities go with those of a setting."""
        conditions = tuple([c - self.path for _, c in setting.given(self.path).options])
        if len(conditions) > 1:
            choice = Choice(conditions)
            questions = [choice.derive(Const(index)) for index in range(len(conditions))]
            self._settings += [((q, False), c) for q, c in zip(questions, conditions, strict=True)]
            self._choices[conditions] = [frozenset({(q, True)}) for q in questions]
            self._preferred.append(conditions)

    def settings(self, values: dict[str, Value]) -> Code:
        """These come last, since only then is it known which inputs they say something about."""
        for conditions in self._preferred:
            self._choices[conditions] = [
                choice | {a for a in condition if a == NEVER or self._is_anchored(a[0])}
                for choice, condition in zip(self._choices[conditions], conditions, strict=True)
            ]
        decisive = self.vm.recording.decisive
        known = [(q, a) for q, a in self.path if q in decisive and self._is_anchored(q)]
        path = frozenset([(self.item(question), answer) for question, answer in known])
        return _TUPLE, tuple, self.item(Args((), values)), (_VALUE, (_ITSELF, None), path)

    def item(self, item: Any) -> Code:
        kind = type(item)
        if kind is Const:
            return _CONST, type(item.value), item.value, item.versioned
        if kind in _PLAIN:
            return _ITSELF, item
        if kind is Value:
            return self.value(item)
        if isinstance(item, Unknown) or kind is Function:
            number = self.numbers.get(item)
            return self._object(item) if number is None else number
        if kind in _TUPLES:
            return _TUPLE, kind, *map(self.item, item)
        if kind is Args:
            named = tuple([(name, self.value(value)) for name, value in item.keywords.items()])
            return _ARGS, tuple(map(self.value, item.positional)), named, item.more
        if kind is Class and item.is_local and item.home is None:
            raise NeedsContext
        essence = self.vm.framework.essence(item)
        return _ITSELF, essence if self.outside is None else item

    def link(self, item: object) -> int:
        self.links.append(item)
        self.numbers[item] = -len(self.links)
        return -len(self.links)

    def _object(self, item: Any) -> Code:
        if item in self.enclosing:
            return self.link(item)
        if self.outside is not None and item in self.outside and not self._is_dull(item):
            return self.link(item)
        if type(item) is Function:
            if item.home is not None or item.closure.parent is None:
                return _ITSELF, item
        elif item.home is not None and not self.vm.is_disturbed(item):
            return _ITSELF, item
        elif (
            item.parent
            and item.cells is None
            and (type(item.label) is Const or self._is_anchored(item))
        ):
            return _DERIVED, self.item(item.parent), item.label
        number = self.numbers[item] = len(self.nodes)
        if number > self.limit and self.outside is None:
            raise NeedsContext
        self.nodes.append(None)
        self.objects.append(item)
        self.nodes[number] = self._function(item) if type(item) is Function else self._node(item)
        return number

    def _is_dull(self, item: object) -> bool:
        """A packed object may forget which unknown it holds, unless the settings hang on that."""
        if self.tested is None or not (type(item) is Unknown or type(item) is Number):
            return False
        return item not in self.tested and item.cells is None

    def _is_anchored(self, item: Unknown) -> bool:
        """Whether an unknown only means something together with the one it is derived from."""
        above: Unknown | None = item
        outside = self.outside or ()
        while above is not None and above not in self.numbers and above not in outside:
            if above.home is not None or (isinstance(above, Instance) and above is not item):
                return True
            above = above.parent
        return above is not None and type(above) is not Choice

    def _node(self, item: Unknown) -> Code:
        kind = type(item)
        if kind is Unknown:
            matters = (self.outside is not None and self.tested is None) or item.reason.by_name
            fields: Code = (("reason", (_ITSELF, item.reason)),) if matters else ()
        elif item.described_by is None or getattr(item, "registry", None):
            raise NeedsContext
        else:
            fields = tuple([(name, self.item(getattr(item, name))) for name in item.described_by])
        packs = self.outside is not None and isinstance(item, Instance) and item.stays_packed
        return kind, fields, self.contents(item, packs and getattr(item, "cls", None) is not None)

    def contents(self, item: Unknown, packs: bool) -> Code:
        parcel = getattr(item, "packed", None)
        if parcel is not None:
            return parcel.shape, tuple(map(self.item, parcel.links))
        if item.cells is None or not packs:
            return None if item.cells is None else self.cells(item.cells)
        inner = Packer(self.vm, self.shapes, self.outside, self.path)
        inner.tested = self.vm.recording.decisive
        inner.enclosing = self.enclosing | {item}
        inner.link(item)
        key = inner.cells(item.cells), tuple(inner.nodes)
        shape = self.shapes.get(key) or self.shapes.setdefault(key, Shape(key[1], key[0]))
        self.reached.update(inner.objects, inner.reached)
        return shape, tuple(map(self.item, inner.links[1:]))

    def cells(self, cells: Cells) -> Code:
        return cells.optional, tuple([(key, self.value(value)) for key, value in cells.items()])

    def _function(self, function: Function) -> Code:
        """A closure takes along only the variables that it names."""
        may_rebind = "nonlocal" in function.closure.module.text  # which spares most a search
        if function.remembers is not None or (may_rebind and syntax.rebinds_outer(function.node)):
            raise NeedsContext
        frame = function.closure
        while frame.parent is not None:
            frame = frame.parent
        held = (
            Args((), function.captured()),
            Args((), function.defaults),
            function.binding,
            function.owner,
        )
        return Function, (function.node, frame, function.key), self.item(held)


class Unpacker:
    """Makes new objects for the `nodes`."""

    def __init__(
        self, vm: Machine, nodes: Sequence[Code], links: Sequence[object], born: int
    ) -> None:
        self.vm, self.born = vm, born
        self.objects: list[Any] = [object.__new__(node[0]) for node in nodes]
        self._numbered = [*self.objects, *reversed(links)]
        for made, (kind, fields, contents) in zip(self.objects, nodes, strict=False):
            if kind is Function:
                captured, defaults, made.binding, made.owner = self.item(contents)
                closure = Frame(fields[1].module, self.cells((False, ())), fields[1])
                closure.cells.update(captured.keywords.items())
                made.__init__(fields[0], closure)
                made.defaults, made.key = defaults.keywords, fields[2]
                continue
            for name, code in fields:
                setattr(made, name, self.item(code))
            if contents is not None:
                self.fill(made, contents)

    def fill(self, made: Any, contents: Code) -> None:
        if type(contents[0]) is Shape:
            born = made.packed.born if made.packed else self.born
            made.packed = Parcel(self.vm, contents[0], [*map(self.item, contents[1])], born)
        else:
            made.cells = self.cells(contents)

    def cells(self, code: Code) -> Cells:
        made = self.vm.state.cells(optional=code[0])
        made.born = self.born
        for key, value in code[1]:
            made[key] = self.item(value)
        return made

    def _condition(self, code: Code) -> Condition:
        answers: list[Answer] = []
        for packed, answer in code:
            question = self.item(packed)
            choice = question.parent
            if type(choice) is not Choice or not choice.meanings:
                answers.append((question, answer))
            elif answer:
                answers += choice.meanings[question.label.value]
        return frozenset(answers)

    def item(self, code: Code) -> Any:
        if type(code) is int:
            return self._numbered[code]
        tag = code[0]
        if tag == _VALUE:
            if len(code) == 3 and not code[2]:
                return Value(((self.item(code[1]), ALWAYS),))
            conditions = map(self._condition, code[2::2])
            return Value(tuple(zip(map(self.item, code[1::2]), conditions, strict=True)))
        if tag == _ITSELF:
            return code[1]
        if tag == _CONST:
            return Const(code[2], code[3])
        if tag == _DERIVED:
            return self.item(code[1]).derive(code[2])
        if tag == _TUPLE:
            return tuple.__new__(code[1], map(self.item, code[2:]))
        named = {name: self.item(value) for name, value in code[2]}
        return Args([*map(self.item, code[1])], named, code[3])
