"""The memory of a run: variables, attributes and settings, across branches.

Nothing is copied at a branch. Writes are logged, each arm's writes are undone when it ends, and
what the arms left is then joined under their conditions.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from precision_lint.interpreter.values import (
    ABSENT,
    ALWAYS,
    NEVER,
    Cells,
    Condition,
    Value,
    join,
    one,
)

Changes = dict[tuple[int, Hashable], tuple[Cells, Hashable, Value]]
Guard = Sequence[Condition]
"""Alternative conditions under which an arm is taken."""
Arm = tuple[Guard, Callable[[], "Value | None"]]
"""An arm returns None when control does not reach its end."""


class _Ending:
    __slots__ = ("changes", "guard", "path", "result")

    def __init__(self, guard: Guard, path: Condition, result: Value, changes: Changes) -> None:
        self.guard = guard
        self.path = path
        self.result = result
        self.changes = changes


class Exits:
    """The ways out of a function or loop body: `return`, `break`, `continue` and its end."""

    __slots__ = ("depth", "direct", "endings", "floor", "mark", "path")

    def __init__(self, state: State) -> None:
        self.mark = len(state.log)
        self.path = state.path
        self.floor = state.floor
        self.depth = state.depth + 1
        self.endings: list[_Ending] = []
        self.direct: Value | None = None


class State:
    """`mark_modified` is told before a write to anything that belongs to a shared module."""

    def __init__(self, mark_modified: Callable[[Cells, Hashable], None]) -> None:
        self._disturb = mark_modified
        self.path: Condition = ALWAYS
        self.log: list[tuple[Cells, Hashable, Value | None]] = []
        self.depth = 0
        self.clock = 0
        # Cells born after the innermost open branch began need no undoing.
        self.floor = 0

    def cells(self, *, optional: bool = False) -> Cells:
        made = Cells()
        made.born = self.clock
        made.optional = optional
        made.home = None
        return made

    def write(self, cells: Cells, key: Hashable, value: Value) -> None:
        if cells.born < self.floor:
            if cells.home is not None:
                self._disturb(cells, key)
            self.log.append((cells, key, cells.get(key)))
        cells[key] = value

    def fork(self, arms: Sequence[Arm]) -> Value | None:
        """Run each arm from the present state, and continue from wherever they can end."""
        start = self.path
        if len(arms) == 1:
            self.path = _within(start, arms[0][0])
            return arms[0][1]()
        mark, floor = len(self.log), self.floor
        endings = []
        self.depth += 1
        for guard, body in arms:
            self._raise_floor()
            self.path = _within(start, guard)
            result = body()
            changes = self._rewind(mark) if len(self.log) > mark else {}
            if result is not None:
                learnt = self.path - start
                endings.append(_Ending([c | learnt for c in guard], self.path, result, changes))
        self.depth -= 1
        self.floor, self.path = floor, start
        return self._merge(endings)

    def open(self) -> Exits:
        exits = Exits(self)
        self.depth += 1
        self._raise_floor()
        return exits

    def leave(self, exits: Exits, result: Value, *, skip: Cells | None = None) -> None:
        """Note one way out. Writes to `skip` do not outlive it."""
        if not exits.endings and self.depth == exits.depth:
            exits.direct = result
            return
        changes = {
            (id(cells), key): (cells, key, cells[key])
            for cells, key, _ in self.log[exits.mark :]
            if cells is not skip
        }
        exits.endings.append(_Ending([self.path - exits.path], self.path, result, changes))

    def close(self, exits: Exits) -> Value | None:
        """Continue from all the ways out, or return None if there was none."""
        self.depth = exits.depth - 1
        self.floor = floor = exits.floor
        if exits.direct is not None:
            if len(self.log) > exits.mark:
                self.log[exits.mark :] = [e for e in self.log[exits.mark :] if e[0].born < floor]
            return exits.direct
        self._rewind(exits.mark)
        self.path = exits.path
        return self._merge(exits.endings)

    @contextmanager
    def undone(self, condition: Condition = ALWAYS) -> Iterator[None]:
        """Run a block and take back all that it wrote."""
        mark, floor, path, depth = len(self.log), self.floor, self.path, self.depth
        self._raise_floor()
        self.depth += 1
        self.path = path | condition
        try:
            yield
        finally:
            self._rewind(mark)
            self.floor, self.path, self.depth = floor, path, depth

    def rewind_older(self, born: int) -> bool:
        """Take back the writes to what was made before this time, and say if there were any."""
        self.log = [entry for entry in self.log if entry[0].born < born]
        return bool(self._rewind(0))

    def written_since(self, mark: int) -> list[tuple[Cells, Hashable, Value | None]]:
        """What has been written since the log had this length, each with its value then."""
        first = {(id(entry[0]), entry[1]): entry for entry in reversed(self.log[mark:])}
        return list(first.values())

    def _raise_floor(self) -> None:
        self.clock += 1
        self.floor = self.clock

    def _rewind(self, mark: int) -> Changes:
        changes: Changes = {}
        log = self.log
        while len(log) > mark:
            cells, key, old = log.pop()
            if key in cells:
                changes.setdefault((id(cells), key), (cells, key, cells[key]))
            if old is None:
                cells.pop(key, None)
            else:
                cells[key] = old
        return changes

    def _merge(self, endings: list[_Ending]) -> Value | None:
        if not endings:
            return None
        live = [ending for ending in endings if NEVER not in ending.path] or endings
        self.path = frozenset.intersection(*[ending.path for ending in live])
        if len(endings) == 1:
            for cells, key, value in endings[0].changes.values():
                self.write(cells, key, value)
            return endings[0].result
        if len(live) == 1:
            live[0].guard = [ALWAYS]
        touched: Changes = {}
        for ending in endings:
            touched.update(ending.changes)
        for name, (cells, key, _) in touched.items():
            old = cells.get(key) or (one(ABSENT) if cells.optional else None)
            left = [(e, e.changes[name][2] if name in e.changes else old) for e in endings]
            self.write(cells, key, _guarded([(e, v) for e, v in left if v is not None]))
        return _guarded([(ending, ending.result) for ending in endings])


def _within(path: Condition, guard: Guard) -> Condition:
    """What is known to hold on an arm."""
    return path | (guard[0] if len(guard) == 1 else frozenset.intersection(*guard))


def _guarded(left: list[tuple[_Ending, Value]]) -> Value:
    first = left[0][1]
    if len({value for _, value in left}) == 1:
        return first
    joined = join([value.when(condition) for ending, value in left for condition in ending.guard])
    return joined if joined.options else first
