"""Runs a loop for each of a few known elements, or else until its variables stop changing."""

import ast
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from precision_lint.interpreter.assignments import assign
from precision_lint.interpreter.containers import element_of, exact_elements, likenesses
from precision_lint.interpreter.events import Iteration
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Bound,
    Frame,
    Function,
    Instance,
    Method,
    Partial,
    Parts,
    Seq,
)
from precision_lint.interpreter.reasons import Why
from precision_lint.interpreter.state import Arm, Exits
from precision_lint.interpreter.values import NONE, Unknown, Value, either, unknown
from precision_lint.workspace import syntax

Loop = ast.For | ast.AsyncFor | ast.While

MAX_UNROLLED = 8
MAX_TURNS = 6
_CODE = frozenset({Function, Bound, Partial, Method, Instance})


def loop(vm: Machine, node: Loop, frame: Frame) -> bool:
    """A loop is taken to run at least once."""
    iterable = NONE if isinstance(node, ast.While) else vm.evaluate(node.iter, frame)
    variants = _variants(node, iterable)
    if variants is None:
        _loop(vm, node, frame, iterable, exact_elements(vm, iterable))
    else:
        vm.each(variants, partial(_variant, vm, node, frame))
    return True


def _variants(node: Loop, iterable: Value) -> Value | None:
    """The few forms that a list of hooks has. Their order matters, so each is run apart."""
    forms = iterable.map(lambda item: item.parts if type(item) is Seq else NONE)
    known = [parts for parts in forms.of(Parts) if parts.exact]
    if len(known) != len(forms.options) or len(known) < 2:
        return None
    code = any(type(i) in _CODE for parts in known for value in parts.values for i in value.items)
    return forms if len(known) <= MAX_UNROLLED and (code or _replaces(node)) else None


def _variant(vm: Machine, node: Loop, frame: Frame, parts: object) -> Value:
    if isinstance(parts, Parts) and parts.values:
        _loop(vm, node, frame, vm.sequence(parts.values), parts.values)
    return NONE


def _loop(
    vm: Machine, node: Loop, frame: Frame, iterable: Value, elements: Sequence[Value] | None
) -> None:
    state, outer, path = vm.state, frame.loop, vm.state.path
    whole, around = state.open(), vm.iterations

    def turn(value: Value) -> bool:
        this = state.open()
        vm.iterations = (*around, Iteration(frame.module.sites[node], vm.order))
        frame.loop = whole, this, len(frame.cleanups)
        if isinstance(node, ast.While):
            vm.evaluate(node.test, frame)
        else:
            assign(vm, node.target, value, frame)
        if vm.execute(node.body, frame):
            state.leave(this, NONE)
        return state.close(this) is not None

    if elements and (
        len(elements) <= 2 or (len(elements) <= MAX_UNROLLED and (not outer or _replaces(node)))
    ):
        finished = all(map(turn, elements))
    else:
        element = element_of(vm, iterable)
        finished = _to_a_fixed_point(vm, node, frame, lambda: turn(element), whole)
    frame.loop, vm.iterations = outer, around
    if not finished:
        state.path = path
    if vm.execute(node.orelse, frame) and (finished or not whole.endings):
        state.leave(whole, NONE)
    state.close(whole)
    state.path = path


def _replaces(node: Loop) -> bool:
    """Whether a loop may replace each entry of a container, which no one turn can stand for."""
    key = getattr(getattr(node, "target", None), "id", None)
    stores = (n for n in syntax.walk(node) if type(n) is ast.Subscript and type(n.ctx) is ast.Store)
    return key is not None and any(syntax.variable_name(store.slice) == key for store in stores)


def _to_a_fixed_point(
    vm: Machine, node: Loop, frame: Frame, turn: Callable[[], bool], whole: Exits
) -> bool:
    state = vm.state
    seen: dict[tuple[int, Hashable], set[Hashable]] = {}
    _forget_counters(vm, node, frame)
    for _ in range(MAX_TURNS):
        mark = len(state.log)
        if not turn():
            return False
        changed = False
        for cells, key, old in state.written_since(mark):
            if old is not None and key in cells and (new := likenesses(vm, cells[key])):
                vm.framework.rebound(old, cells[key], frame.module.sites[node])
                known = seen.setdefault((id(cells), key), likenesses(vm, old))
                changed |= not new <= known
                known |= new
        if not changed or vm.recording.is_exhausted:
            break
        last = Unknown()
        arms: list[Arm] = [
            ([frozenset({(last, True)})], lambda: state.leave(whole, NONE)),
            ([frozenset({(last, False)})], lambda: NONE),
        ]
        _forget_counters(vm, node, frame)
        state.fork(arms)
    else:
        vm.stop_short(Why.TURNS, frame.module.sites[node])
    _forget_counters(vm, node, frame)
    return True


def _forget_counters(vm: Machine, node: Loop, frame: Frame) -> None:
    """A constant that the loop reassigns is not the same on every turn."""
    if node not in frame.module.memo:
        frame.module.memo[node] = _assigned_in(node)
    for name, augmented in frame.module.memo[node]:
        old = frame.cells.get(name)
        if old is not None and old.literal() is not ...:
            vm.state.write(frame.cells, name, unknown() if augmented else either([old, unknown()]))


def _assigned_in(node: Loop) -> list[tuple[str, bool]]:
    """The variables that a loop assigns, and whether it does so with `+=` or the like."""
    found = []
    pending = list(node.body)
    for inner in pending:
        if isinstance(inner, ast.Assign):
            found += [(name.id, False) for name in inner.targets if isinstance(name, ast.Name)]
        elif isinstance(inner, ast.AugAssign) and isinstance(inner.target, ast.Name):
            found.append((inner.target.id, True))
        pending += syntax.inner_statements(inner)
    return found
