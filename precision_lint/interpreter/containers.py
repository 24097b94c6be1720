"""Lists, tuples and dictionaries."""

import operator
from collections.abc import Hashable, Sequence
from typing import Any

from precision_lint.interpreter.constants import combine, compute, fold
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Class,
    Generator,
    Instance,
    Mapping,
    Namespace,
    Parts,
    Seq,
    present_or,
)
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import (
    ABSENT,
    EMPTY,
    NONE,
    Const,
    Unknown,
    Value,
    const,
    either,
    join,
    one,
    unknown,
)
from precision_lint.workspace.modules import Site

MAX_PARTS = 64
METHODS = frozenset(
    {"append", "extend", "insert", "add", "get", "pop", "setdefault", "update", "copy"}
    | {"items", "keys", "values"}
)


def exact_elements(vm: Machine, value: Value) -> Sequence[Value] | None:
    found = value.only(Instance)
    if found is None or vm.fill(found, None):
        return None
    if isinstance(found, Mapping) and Mapping.REST not in found.cells:
        return [one(key) for key in found.cells]
    return found.exactly() if isinstance(found, Seq) else None


def element_of(vm: Machine, value: Value) -> Value:
    def element(item: object) -> Value:
        if isinstance(item, Generator):
            return item.values()
        if isinstance(item, Seq | Mapping) and (unfilled := vm.fill(item, None)):
            return unknown(unfilled)
        if isinstance(item, Mapping):
            known = Mapping.REST not in item.cells and item.cells
            return either([one(key) for key in item.cells]) if known else unknown()
        if isinstance(item, Seq):
            elements = item.exactly()
            return either(elements) if elements else item.element()
        if isinstance(item, Instance) and item.cls is not None and item.cls.find("__iter__"):
            inner = vm.call_method(item, "__iter__", Args(), item.cls.site)
            return unknown() if item in inner.items else element_of(vm, inner)
        return part_of(vm, item)

    found = value.map(element)
    return found if found.options else unknown()


def likenesses(vm: Machine, value: Value, depth: int = 3) -> set[Hashable]:
    """The dtypes of the tensors in a value, and in the sequences that it holds."""
    found: set[Hashable] = set()
    for item, _ in value.options:
        if isinstance(item, Parts | Seq):
            parts = item.values if isinstance(item, Parts) else [item.parts]
            found.update(*(likenesses(vm, part, depth - 1) for part in parts if depth))
        elif like := vm.framework.fixpoint_key(item):
            found.add(like)
    return found


def part_of(vm: Machine, item: object, key: object = None) -> Value:
    """A part of something that is not a known container."""
    found = vm.framework.element(item, key)
    if found is None and isinstance(key, Const):
        return vm.derived(item, ("item", key))
    return found or unknown(item.reason if isinstance(item, Unknown) else None)


def item(vm: Machine, receiver: Value, key: Value, default: Value | None = None) -> Value:
    return combine([receiver, key], lambda one_, other: _item(vm, one_, other, default))


def _item(vm: Machine, receiver: object, key: object, default: Value | None) -> Value:
    if isinstance(receiver, Seq | Mapping) and (unfilled := vm.fill(receiver, key)):
        return unknown(unfilled)
    if isinstance(receiver, Mapping):
        return _entry(vm, receiver, vm.framework.comparable(key), default)
    if isinstance(receiver, Seq):
        position = key.value if isinstance(key, Const) else None

        def pick(parts: object) -> Value:
            if not isinstance(parts, Parts):
                return unknown()
            size = len(parts.values)
            if parts.exact and isinstance(position, int) and -size <= position < size:
                return parts.values[position]
            return either(parts.values) if size else EMPTY

        return receiver.parts.map(pick).given(vm.state.path)
    if isinstance(receiver, Const):
        return compute(vm, operator.getitem, (receiver, key)) or unknown()
    if isinstance(receiver, Namespace):
        return vm.member(receiver.owner, key, receiver.site)
    if isinstance(receiver, Generator):
        return receiver.values()
    if isinstance(receiver, Instance) and receiver.cls and receiver.cls.find("__getitem__"):
        return vm.call_method(receiver, "__getitem__", Args([one(key)]), receiver.cls.site)
    return part_of(vm, receiver, key)


def _entry(vm: Machine, mapping: Mapping, key: object, default: Value | None) -> Value:
    rest = mapping.cells.get(Mapping.REST)
    missing = (default or EMPTY) if rest is None else vm.derived(mapping, ("item", key))
    if key in mapping.cells:
        return present_or(mapping.cells[key], missing).given(vm.state.path)
    if isinstance(key, Const | Class):
        return missing if missing.options else vm.derived(mapping, ("item", key))
    question = vm.question(key)
    entries = {question.derive(known): entry for known, entry in mapping.entries().items()}
    found = [present_or(v, EMPTY).when(frozenset({(q, True)})) for q, v in entries.items()]
    otherwise = missing if rest is None else present_or(rest, EMPTY)
    found.append(otherwise.when(frozenset((q, False) for q in list(entries)[:4])))
    joined = join(found)
    return joined if joined.options else unknown()


def sliced(vm: Machine, receiver: Value, bounds: Sequence[Value]) -> Value:
    def cut(found: object) -> Value:
        limits: list[Any] = [bound.literal() for bound in bounds]
        if isinstance(found, Seq):
            elements = found.exactly()
            fixed = all(limit is None or isinstance(limit, int) for limit in limits)
            if elements is not None and fixed and limits[2] != 0:
                return vm.sequence(elements[slice(*limits)], found.kind)
            return vm.sequence([found.element()], found.kind, exact=False)
        if isinstance(found, Const):
            return fold(vm, lambda whole, *ends: whole[slice(*ends)], [one(found), *bounds])
        return part_of(vm, found)

    return receiver.map(cut)


def _parts(vm: Machine, value: Value) -> Value:
    def parts(found: object) -> Value:
        if isinstance(found, Seq):
            return found.parts
        if isinstance(found, Generator):
            return one(Parts(tuple(found.in_order()[-MAX_PARTS:]), exact=False))
        return one(Parts((element_of(vm, one(found)),), exact=False))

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


def concatenate(vm: Machine, left: Value, right: Value) -> Value:
    kind = next((found.kind for found in left.of(Seq)), list)
    return one(Seq(vm.state.cells(), kind, _extended(_parts(vm, left), _parts(vm, right))))


def store_item(vm: Machine, receiver: Value, key: Value, value: Value, site: Site) -> None:
    for target in receiver.items:
        if isinstance(target, Mapping):
            name = vm.framework.comparable(key.only(object))
            if isinstance(name, Const | Api | Class):
                vm.state.write(target.cells, name, value)
            else:
                _store_anywhere(vm, target, value, site)
        elif not isinstance(target, Seq):
            vm.escape([value], Reason(Why.CONTAINER, site), site)
        else:
            elements, position = target.exactly(), key.literal()
            if elements and isinstance(position, int) and 0 <= position < len(elements):
                parts = Parts((*elements[:position], value, *elements[position + 1 :]))
            else:
                parts = Parts((target.element(), value), exact=False)
            vm.state.write(target.cells, "parts", one(parts))


def _store_anywhere(vm: Machine, target: Mapping, value: Value, site: Site) -> None:
    """A loop that replaces every entry looks the same as one that adds entries."""
    reason = Reason(Why.CONTAINER, site)
    replaces = any(map(vm.framework.fixpoint_key, value.items)) and not value.has(Instance)
    for key, old in {Mapping.REST: unknown(reason), **target.cells}.items():
        vm.escape([old, value], reason, site)
        kept = unknown(reason) if replaces else old
        joined = [kept, value if key == Mapping.REST else unknown(reason)]
        vm.state.write(target.cells, key, join(joined) if key == Mapping.REST else either(joined))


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


def update(vm: Machine, receiver: Value, source: Value) -> None:
    entries, complete = entries_of(source)
    for target in receiver.of(Mapping):
        if not complete:
            for key, old in target.entries().items():
                vm.state.write(target.cells, key, either([old, unknown()]))
            vm.state.write(target.cells, Mapping.REST, unknown())
        for key, entry in entries.items():
            vm.state.write(target.cells, key, present_or(entry, target.cells.get(key, one(ABSENT))))


def dictionary(vm: Machine, args: Args) -> Value:
    """`dict(...)`."""
    made = Mapping(vm.state.cells(optional=True))
    for source in args.positional:
        pairs = [
            exact_elements(vm, pair) or ()
            for pair in (source.only(Seq) and exact_elements(vm, source)) or ()
        ]
        if pairs and all(len(pair) == 2 and pair[0].only(Const) for pair in pairs):
            made.cells.update({key.only(Const): value for key, value in pairs})
        elif source.has(Seq) and not source.has(Mapping):
            made.cells[Mapping.REST] = item(vm, element_of(vm, source), const(1))
        else:
            update(vm, one(made), source)
    made.cells.update({Const(name): value for name, value in args.keywords.items()})
    if args.more:
        made.cells[Mapping.REST] = unknown()
    return one(made)


def method(vm: Machine, receiver: Seq | Mapping, name: str, args: Args, site: Site) -> Value:
    whole = one(receiver)
    if isinstance(receiver, Seq):
        if name in ("append", "add", "extend", "insert") and args.positional:
            last = args.positional[-1]
            added = _parts(vm, last) if name == "extend" else one(Parts((last,), name != "insert"))
            vm.state.write(receiver.cells, "parts", _extended(receiver.parts, added))
            return NONE
        if name == "pop":
            found = receiver.element()
            vm.state.write(receiver.cells, "parts", one(Parts((found,), exact=False)))
            return found
        return concatenate(vm, whole, vm.sequence([])) if name == "copy" else unknown()
    if name in ("get", "pop", "setdefault") and args.positional:
        key = args.positional[0]
        found = item(vm, whole, key, args.get(1, "default") or NONE)
        if name != "get" and key.only(Const) is not None:
            store_item(vm, whole, key, one(ABSENT) if name == "pop" else found, site)
        return found
    if name == "update":
        update(vm, whole, dictionary(vm, args))
        return NONE
    if name == "copy":
        return dictionary(vm, Args([whole]))
    if unfilled := vm.fill(receiver, None):
        return unknown(unfilled)
    pairs = [(one(k), present_or(v, EMPTY)) for k, v in receiver.entries().items()]
    pairs = [pair for pair in pairs if pair[1].options]
    exact = Mapping.REST not in receiver.cells
    if not exact:
        pairs.append((unknown(), present_or(receiver.cells[Mapping.REST], unknown())))
    if name == "items":
        return vm.sequence([vm.sequence(pair, tuple) for pair in pairs], list, exact)
    if name in ("keys", "values"):
        return vm.sequence([pair[name == "values"] for pair in pairs], list, exact)
    return unknown()
