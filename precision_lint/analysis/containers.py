"""Lists, tuples and dictionaries."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from precision_lint.analysis.constants import combine, compute, fold
from precision_lint.analysis.objects import (
    Api,
    Args,
    Generator,
    Instance,
    Mapping,
    Parts,
    Seq,
    present_or,
    sequence,
)
from precision_lint.analysis.state import ABSENT
from precision_lint.analysis.values import (
    EMPTY,
    NONE,
    Const,
    Value,
    const,
    either,
    join,
    one,
    unknown,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

MAX_PARTS = 64
METHODS = frozenset(
    {"append", "extend", "insert", "add", "get", "pop", "setdefault", "update", "copy"}
    | {"items", "keys", "values"}
)


def exact_elements(run: Run, value: Value) -> Sequence[Value] | None:
    found = value.only(Instance)
    if isinstance(found, Mapping) and Mapping.REST not in found.cells:
        return [one(key) for key in found.cells]
    return found.exactly() if isinstance(found, Seq) else None


def element_of(run: Run, value: Value) -> Value:
    def element(item: object) -> Value:
        if isinstance(item, Generator):
            return item.value
        if isinstance(item, Mapping):
            known = Mapping.REST not in item.cells and item.cells
            return either([one(key) for key in item.cells]) if known else unknown()
        if isinstance(item, Seq):
            elements = item.exactly()
            return either(elements) if elements else item.element()
        return run.keras.element(item)

    found = value.map(element)
    return found if found.options else unknown()


def nth(run: Run, value: Value, position: int) -> Value:
    return item(run, value, const(position))


def item(run: Run, receiver: Value, key: Value, default: Value | None = None) -> Value:
    return combine([receiver, key], lambda one_, other: _item(run, one_, other, default))


def _item(run: Run, receiver: object, key: object, default: Value | None) -> Value:
    if isinstance(receiver, Mapping):
        return _entry(run, receiver, run.keras.comparable(key), default)
    if isinstance(receiver, Seq):
        position = key.value if isinstance(key, Const) else None

        def pick(parts: object) -> Value:
            if not isinstance(parts, Parts):
                return unknown()
            size = len(parts.values)
            if parts.exact and isinstance(position, int) and -size <= position < size:
                return parts.values[position]
            return either(parts.values) if size else EMPTY

        return receiver.parts.map(pick).given(run.state.path)
    if isinstance(receiver, Const):
        return compute(run, operator.getitem, (receiver, key)) or unknown()
    if run.keras.knows(receiver) or not isinstance(key, Const):
        return run.keras.element(receiver)
    return run.derived(receiver, ("item", key))


def _entry(run: Run, mapping: Mapping, key: object, default: Value | None) -> Value:
    rest = mapping.cells.get(Mapping.REST)
    missing = (default or EMPTY) if rest is None else run.derived(mapping, ("item", key))
    if key in mapping.cells:
        return present_or(mapping.cells[key], missing).given(run.state.path)
    if isinstance(key, Const):
        return missing if missing.options else run.derived(mapping, ("item", key))
    question = run.question(key)
    entries = {question.derive(known): entry for known, entry in mapping.entries().items()}
    found = [present_or(v, EMPTY).when(frozenset({(q, True)})) for q, v in entries.items()]
    otherwise = missing if rest is None else present_or(rest, EMPTY)
    found.append(otherwise.when(frozenset((q, False) for q in list(entries)[:4])))
    joined = join(found)
    return joined if joined.options else unknown()


def sliced(run: Run, receiver: Value, bounds: Sequence[Value]) -> Value:
    def cut(found: object) -> Value:
        limits: list[Any] = [bound.literal() for bound in bounds]
        if isinstance(found, Seq):
            elements = found.exactly()
            fixed = all(limit is None or isinstance(limit, int) for limit in limits)
            if elements is not None and fixed and limits[2] != 0:
                return sequence(run, elements[slice(*limits)], found.kind)
            return sequence(run, [found.element()], found.kind, exact=False)
        if isinstance(found, Const):
            return fold(run, lambda whole, *ends: whole[slice(*ends)], [one(found), *bounds])
        return run.keras.element(found)

    return receiver.map(cut)


def _parts(run: Run, value: Value) -> Value:
    def parts(found: object) -> Value:
        if isinstance(found, Seq):
            return found.parts
        return one(Parts((element_of(run, one(found)),), exact=False))

    return value.map(parts)


def _joined(first: object, second: object) -> Value:
    if not isinstance(first, Parts) or not isinstance(second, Parts):
        return one(Parts((unknown(),), exact=False))
    values = first.values + second.values
    exact = first.exact and second.exact and len(values) <= MAX_PARTS
    return one(Parts(values[-MAX_PARTS:], exact))


def _extended(first: Value, second: Value) -> Value:
    """Join two sets of `Parts`. Too many variants become one that is not exact."""
    if len(first.options) * len(second.options) <= 6:
        return combine([first, second], _joined).map(lambda p: _joined(p, Parts(())))
    values = [v for side in (first, second) for parts in side.of(Parts) for v in parts.values]
    return one(Parts(tuple(dict.fromkeys(values))[-MAX_PARTS:], exact=False))


def concatenate(run: Run, left: Value, right: Value) -> Value:
    made = Seq(run.state.cells(), next((found.kind for found in left.of(Seq)), list))
    made.cells["parts"] = _extended(_parts(run, left), _parts(run, right))
    return one(made)


def store_item(run: Run, receiver: Value, key: Value, value: Value) -> None:
    for target in receiver.of(Instance):
        if isinstance(target, Mapping):
            only = key.only(object)
            name: Hashable = run.keras.comparable(only)
            if not isinstance(name, Const | Api):
                name = Mapping.REST
                # A loop that replaces every entry looks the same as one that adds entries.
                old = target.cells.get(name)
                if old is None or any(map(run.keras.is_tensor, value.items)):
                    old = unknown()
                value = join([old, value])
            run.state.write(target.cells, name, value)
        elif isinstance(target, Seq):
            elements, position = target.exactly(), key.literal()
            if elements and isinstance(position, int) and 0 <= position < len(elements):
                parts = Parts((*elements[:position], value, *elements[position + 1 :]))
            else:
                parts = Parts((target.element(), value), exact=False)
            run.state.write(target.cells, "parts", one(parts))


def entries_of(value: Value) -> tuple[dict[Hashable, Value], bool]:
    """The entries of whichever dictionary this is, and whether those are all of them."""
    mappings = value.cases(Mapping)
    complete = len(mappings) == len(value.options)
    complete = complete and all(Mapping.REST not in mapping.cells for mapping, _ in mappings)
    keys = dict.fromkeys(key for mapping, _ in mappings for key in mapping.entries())
    absent = one(ABSENT)
    entries = {k: join([m.cells.get(k, absent).when(c) for m, c in mappings]) for k in keys}
    return {key: entry for key, entry in entries.items() if entry.options}, complete


def unpack_keywords(args: Args, mapping: Value) -> None:
    """Add `**mapping` to a call's arguments."""
    entries, complete = entries_of(mapping)
    args.more |= not complete
    for key, entry in entries.items():
        if isinstance(key, Const) and isinstance(key.value, str):
            args.keywords[key.value] = entry


def update(run: Run, receiver: Value, source: Value) -> None:
    entries, complete = entries_of(source)
    for target in receiver.of(Mapping):
        if not complete:
            for key, old in target.entries().items():
                run.state.write(target.cells, key, either([old, unknown()]))
            run.state.write(target.cells, Mapping.REST, unknown())
        for key, entry in entries.items():
            run.state.write(
                target.cells, key, present_or(entry, target.cells.get(key, one(ABSENT)))
            )


def dictionary(run: Run, args: Args) -> Value:
    """`dict(...)`."""
    made = Mapping(run.state.cells(optional=True))
    for source in args.positional:
        update(run, one(made), source)
    made.cells.update({Const(name): value for name, value in args.keywords.items()})
    if args.more:
        made.cells[Mapping.REST] = unknown()
    return one(made)


def method(run: Run, receiver: Seq | Mapping, name: str, args: Args) -> Value:
    whole = one(receiver)
    if isinstance(receiver, Seq):
        if name in ("append", "add", "extend", "insert") and args.positional:
            last = args.positional[-1]
            added = _parts(run, last) if name == "extend" else one(Parts((last,), name != "insert"))
            run.state.write(receiver.cells, "parts", _extended(receiver.parts, added))
            return NONE
        if name == "pop":
            found = receiver.element()
            run.state.write(receiver.cells, "parts", one(Parts((found,), exact=False)))
            return found
        return concatenate(run, whole, sequence(run, [])) if name == "copy" else unknown()
    if name in ("get", "pop", "setdefault") and args.positional:
        key = args.positional[0]
        found = item(run, whole, key, args.get(1, "default") or NONE)
        if name != "get" and key.only(Const) is not None:
            store_item(run, whole, key, one(ABSENT) if name == "pop" else found)
        return found
    if name == "update":
        update(run, whole, dictionary(run, args))
        return NONE
    if name == "copy":
        return dictionary(run, Args([whole]))
    pairs = [(one(k), present_or(v, EMPTY)) for k, v in receiver.entries().items()]
    pairs = [pair for pair in pairs if pair[1].options]
    exact = Mapping.REST not in receiver.cells
    if not exact:
        pairs.append((unknown(), present_or(receiver.cells[Mapping.REST], unknown())))
    if name == "items":
        return sequence(run, [sequence(run, pair, tuple) for pair in pairs], list, exact)
    if name in ("keys", "values"):
        return sequence(run, [pair[name == "values"] for pair in pairs], list, exact)
    return unknown()
