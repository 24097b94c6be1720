"""Values: small sets of possibilities, each with the condition under which it holds.

A condition is a set of answers to questions that the source leaves open, such as whether
`args.fp16` is true. Conditions keep a policy set under a flag apart from an optimizer built under
the opposite flag.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import ClassVar, TypeVar

from precision_lint.interpreter.reasons import UNMODELLED, Reason, Why

_Item = TypeVar("_Item")

MAX_POSSIBILITIES = 16
MAX_UNKNOWNS = 1
MAX_CONDITIONS = 3


class Unknown:
    """Something that only running the program would tell. It equals itself and nothing else."""

    # A run makes more of these than of anything else, so they start out empty.
    reason: Reason = UNMODELLED
    parent: Unknown | None = None
    label: Hashable = None
    rivals: Sequence[Unknown] = ()
    """For the question `x == 1`, all such questions about `x`, of which only one can hold."""
    cells: Cells | None = None
    """The attributes that the program has stored on it."""
    home: Cells | None = None
    """The globals that it belongs to, if every entry point shares it."""
    derived: dict[Hashable, Unknown] | None = None
    _equalities: list[Unknown] | None = None

    described_by: ClassVar[tuple[str, ...] | None] = ()
    """The fields that a summary must know. None if a call that sees it cannot be summarised."""

    def derive(self, label: Hashable) -> Unknown:
        """The result of a repeatable operation on this value, such as reading an attribute."""
        if self.derived is None:
            self.derived = {}
        found = self.derived.get(label)
        if found is None:
            found = self.derived[label] = Unknown()
            found.parent, found.label, found.reason = self, label, self.reason
            if self.home is not None:
                found.home = self.home
            if type(label) is Const:
                found.rivals = self._equalities = self._equalities or []
                self._equalities.append(found)
        return found

    def __getstate__(self) -> dict[str, object]:
        """Facts are stored without the program's memory."""
        kept = {name: field for name, field in vars(self).items() if name not in _MEMORY}
        label = self.label if isinstance(self.label, str) else ""
        return kept | {"label": label} if self.parent else kept


_MEMORY = frozenset(
    {"parent", "label", "cells", "home", "derived", "_equalities", "pending", "registry"}
)


class Prefixed(Unknown):
    """A string of which only the beginning is known."""

    described_by = ("prefix",)

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix


class Number(Unknown):
    """A number of which only the type is known and, if it is large, the order.

    One that is `optional` may also be None, as the length of an axis is in a graph.
    """

    described_by = ("kind", "about", "optional")

    def __init__(self, kind: type, about: float = 0, optional: bool = False) -> None:
        self.kind, self.about, self.optional = kind, about, optional


def number_kind(item: object) -> type | None:
    """`int` or `float`, if an item is known to be one."""
    kind = type(item.value) if type(item) is Const else type(item) is Number and item.kind
    return kind if kind is int or kind is float else None


class Overflow(Unknown):
    """Stands for the possibilities that a value had no room for."""

    reason = Reason(Why.POSSIBILITIES)
    dropped: Sequence[object] = ()


class Marker(Unknown):
    """One of the constants of this module, which is the same in every process."""

    def __init__(self, name: str) -> None:
        self.label = name

    def __reduce__(self) -> str:
        return str(self.label)

    __repr__ = __reduce__


class Cells(dict[Hashable, "Value"]):
    """The variables of a scope, or the contents of an object."""

    __slots__ = ("born", "home", "optional")

    born: int
    optional: bool
    home: Cells | None


class Const:
    """A literal. It is `versioned` when the version of TensorFlow decided it."""

    __slots__ = ("value", "versioned")

    def __init__(self, value: object, versioned: bool = False) -> None:
        self.value = value
        self.versioned = versioned

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Const)
            and type(self.value) is type(other.value)
            and self.value == other.value
        )

    def __hash__(self) -> int:
        return hash(self.value)

    def __reduce__(self) -> tuple[object, ...]:
        return Const, (self.value, self.versioned)


Answer = tuple[Unknown, bool]
Condition = frozenset[Answer]

ALWAYS: Condition = frozenset()
_SWITCHED_ON = Marker("_SWITCHED_ON")
NEVER: Answer = (_SWITCHED_ON, True)
"""Marks code that today's constants switch off. It is migrated, but holds no fault."""
DISABLED: Condition = frozenset({NEVER})
ABSENT = Marker("ABSENT")
"""A possibility of a dictionary entry that only some paths store."""


def compatible(first: Condition, second: Condition) -> bool:
    """Whether both conditions can hold in one run."""
    if first is second or not first or not second:
        return True
    if len(second) < len(first):
        first, second = second, first
    for question, answer in first:
        if (question, not answer) in second:
            return False
        if answer:
            for other in question.rivals:
                if other is not question and (other, True) in second:
                    return False
    return True


def possible(*conditions: Condition, disabled: bool = False) -> bool:
    """Whether some run meets all the conditions. Disabled code counts only if asked for."""
    so_far = ALWAYS
    for condition in conditions:
        if (NEVER in condition and not disabled) or not compatible(so_far, condition):
            return False
        so_far |= condition
    return True


class Value:
    """What an expression can evaluate to."""

    __slots__ = ("_question", "options")

    _question: Unknown

    def __init__(self, options: tuple[tuple[object, Condition], ...]) -> None:
        self.options = options

    def __reduce__(self) -> tuple[object, ...]:
        return Value, (self.options,)

    def __iter__(self) -> Iterator[tuple[object, Condition]]:
        return iter(self.options)

    @property
    def question(self) -> Unknown:
        """Stands for the truth of this very value, so that two tests of it agree."""
        if not hasattr(self, "_question"):
            self._question = Unknown()
        return self._question

    @property
    def items(self) -> list[object]:
        """Every possibility, disabled ones included."""
        return [item for item, _ in self.options]

    @property
    def live(self) -> list[object]:
        """The possibilities that are not disabled."""
        return [item for item, condition in self.options if NEVER not in condition]

    def of(self, kind: type[_Item]) -> list[_Item]:
        """The possibilities of one kind."""
        return [item for item, _ in self.options if isinstance(item, kind)]

    def has(self, *kinds: type) -> bool:
        for item, _ in self.options:  # noqa: SIM110, since a generator costs three times as much
            if isinstance(item, kinds):
                return True
        return False

    def cases(self, kind: type[_Item]) -> list[tuple[_Item, Condition]]:
        """The possibilities of one kind, with their conditions."""
        return [(item, condition) for item, condition in self.options if isinstance(item, kind)]

    def only(self, kind: type[_Item]) -> _Item | None:
        """The single live possibility, if there is just one and it is of this kind."""
        if len(self.options) == 1:
            item = self.options[0][0]
            return item if isinstance(item, kind) else None
        items = self.live or self.items
        if items and isinstance(items[0], kind) and all(item == items[0] for item in items[1:]):
            return items[0]
        return None

    def literal(self) -> object:
        """The single live constant, or `...` if there is none."""
        if len(self.options) == 1:
            item = self.options[0][0]
            return item.value if type(item) is Const else ...
        found = self.only(Const)
        return ... if found is None else found.value

    def when(self, condition: Condition) -> Value:
        """This value, holding only under the condition."""
        if not condition:
            return self
        if len(self.options) == 1 and not self.options[0][1]:
            made = _blank(Value)
            made.options = ((self.options[0][0], condition),)
            return made
        kept = [
            (item, c | condition) for item, c in self.options if not c or compatible(c, condition)
        ]
        return Value(tuple(kept))

    def given(self, path: Condition) -> Value:
        """The possibilities that are left once `path` is known to hold."""
        if len(self.options) < 2 or not path:
            return self
        kept = [option for option in self.options if not option[1] or compatible(option[1], path)]
        return Value(tuple(kept)) if 0 < len(kept) < len(self.options) else self

    def map(self, function: Callable[[object], Value]) -> Value:
        """Apply a function without side effects to each possibility."""
        if len(self.options) == 1:
            item, condition = self.options[0]
            return function(item).when(condition) if condition else function(item)
        return join([function(item).when(condition) for item, condition in self.options])


_blank = object.__new__


def one(item: object) -> Value:
    made = _blank(Value)  # half the time of `Value(...)`
    made.options = ((item, ALWAYS),)
    return made


def const(value: object, versioned: bool = False) -> Value:
    if value is True or value is False:
        return _TRUTHS[versioned][value]
    return one(Const(value, versioned))


def unknown(reason: Reason | None = None) -> Value:
    item, made = Unknown(), _blank(Value)
    if reason is not None:
        item.reason = reason
    made.options = ((item, ALWAYS),)
    return made


def answer_to(question: Unknown) -> Value:
    """True or False, as the question is answered."""
    yes, no = frozenset({(question, True)}), frozenset({(question, False)})
    return Value(((_TRUE, yes), (_FALSE, no)))


_TRUE, _FALSE = Const(True), Const(False)
_TRUTHS = [[one(Const(truth, versioned)) for truth in (False, True)] for versioned in (False, True)]
NONE = const(None)
EMPTY = Value(())


def join(values: Sequence[Value]) -> Value:
    """Any of the values. Past `MAX_POSSIBILITIES`, the rest become one unknown."""
    if len(values) == 1:
        return values[0]
    grouped: dict[object, list[Condition]] = {}
    for value in values:
        for item, condition in value.options:
            known = grouped.get(item)
            if known is None:
                grouped[item] = [condition]
            else:
                add_condition(known, condition)
    if len(grouped) > MAX_UNKNOWNS:
        _merge_unknowns(grouped)
    options = [(item, condition) for item, known in grouped.items() for condition in known]
    if len(options) > MAX_POSSIBILITIES:
        options = [(item, frozenset.intersection(*known)) for item, known in grouped.items()]
    if len(options) > MAX_POSSIBILITIES:
        options.sort(key=lambda option: (NEVER in option[1], type(option[0]) is Unknown))
        rest = Overflow()
        rest.dropped = [item for item, _ in options[MAX_POSSIBILITIES - 1 :]]
        options[MAX_POSSIBILITIES - 1 :] = [(rest, ALWAYS)]
    return Value(tuple(options))


def _merge_unknowns(grouped: dict[object, list[Condition]]) -> None:
    """Several unknowns say no more than one does, and each would be followed on its own."""
    plain = [
        i for i in grouped if (type(i) is Unknown or type(i) is Number) and not i.reason.by_name
    ]
    if len(plain) <= MAX_UNKNOWNS:
        return
    # What is read from a known object may be a method that the framework models.
    plain = [item for item in plain if item.parent is None or type(item.parent) is Unknown]
    if len(plain) > MAX_UNKNOWNS:
        merged, *others = (grouped.pop(item) for item in plain)
        for condition in (condition for known in others for condition in known):
            add_condition(merged, condition)
        made = unknown(plain[0].reason).options[0][0]
        if len(kinds := set(map(number_kind, plain))) == 1 and (kind := kinds.pop()):
            numbers = [item for item in plain if isinstance(item, Number)]
            made = Number(kind, max(n.about for n in numbers), any(n.optional for n in numbers))
        grouped[made] = [frozenset.intersection(*merged)]


def either(values: Sequence[Value], choice: Unknown | None = None) -> Value:
    """Exactly one of the values, so that later code sees the same one throughout."""
    if len(values) == 1:
        return values[0]
    choice = choice or Unknown()
    return join(
        [v.when(frozenset({(choice.derive(Const(i)), True)})) for i, v in enumerate(values)]
    )


def add_condition(known: list[Condition], condition: Condition) -> None:
    """Add an alternative to a list of conditions, keeping the list short."""
    if known[0] is condition:
        return
    if (NEVER in condition) != (NEVER in known[0]):
        if NEVER not in condition:
            known[:] = [condition]
        return
    for index, other in enumerate(known):
        if other <= condition:
            return
        differing = other ^ condition
        opposed = len(differing) == 2 and len(dict(differing)) == 1
        if opposed or condition <= other:
            del known[index]
            if known:
                add_condition(known, other & condition)
            else:
                known.append(other & condition)
            return
    known.append(condition)
    if len(known) > MAX_CONDITIONS:
        known[:] = [frozenset.intersection(*known)]
