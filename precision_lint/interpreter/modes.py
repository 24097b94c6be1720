"""Numbers the ways in which a call may run, so that a summary need not know the caller's flags.

    autocast is float16 if `args.amp`, or else off        mode 0: autocast, float32 weights
    the weights are float16 if `args.half`, which         mode 1: no autocast, float16 weights
    excludes `args.amp`                                   mode 2: no autocast, float32 weights

A key says in which modes each possibility of an argument does not hold. Any caller with the same
three modes then has the same key, whatever its flags are.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.values import (
    ALWAYS,
    NEVER,
    Condition,
    Const,
    Unknown,
    Value,
    compatible,
)

MAX_MODES = 6
FLOAT32 = "float32"
"""What `Framework.mode_name` gives for a setting that leaves all in full precision."""

Ways = list[Condition]
"""Alternative conditions."""


class Modes:
    def __init__(self) -> None:
        self._settings: list[list[Ways]] = []
        """For each setting with several possibilities, when each of those holds."""
        self._modes: list[tuple[tuple[int, ...], Ways]] = [((), [ALWAYS])]
        """For each mode, the possibility that it takes of each setting, and when it holds."""
        self._names: list[list[str]] = []
        self.left_out: Ways = []
        """When the call runs in plain float32, if that is not among the modes."""
        self._excluded: dict[Condition, tuple[int, ...]] = {ALWAYS: ()}

    def __len__(self) -> int:
        return len(self._modes)

    @classmethod
    def of(cls, vm: Machine, settings: Iterable[Value]) -> Modes:
        made = cls()
        for setting in (setting for setting in settings if len(setting.options) > 1):
            choices: dict[str, Ways] = {}
            for item, condition in setting.given(vm.state.path):
                if NEVER not in condition:
                    choices.setdefault(vm.framework.mode_name(item), []).append(condition)
            if len({frozenset(ways) for ways in choices.values()}) > 1:
                made._add(dict(sorted(choices.items())))
        if not vm.watched:
            made._leave_out_float32()
        return made

    def _leave_out_float32(self) -> None:
        """Beside a half mode, there is nothing to find in it."""
        named = [[self._names[s][i] for s, i in enumerate(taken)] for taken, _ in self._modes]
        plain = [all(name == FLOAT32 for name in names) for names in named]
        if any("16" in name for names in named for name in names):
            pairs = list(zip(self._modes, plain, strict=True))
            self.left_out = [way for (_, ways), is_plain in pairs if is_plain for way in ways]
            self._modes = [mode for mode, is_plain in pairs if not is_plain]

    @property
    def matter(self) -> bool:
        """Whether a condition can rule any out."""
        return bool(self._settings)

    @classmethod
    def fresh(cls, count: int) -> Modes:
        """Those in which a summary is worked out."""
        made, choice = cls(), Unknown()
        if count > 1:
            made._add(
                {str(i): [frozenset({(choice.derive(Const(i)), True)})] for i in range(count)}
            )
        return made

    def _add(self, named: dict[str, Ways]) -> None:
        choices = list(named.values())
        if choices in self._settings:
            return
        modes = [
            ((*taken, index), both)
            for taken, ways in self._modes
            for index, others in enumerate(choices)
            if (both := [a | b for a in ways for b in others if compatible(a, b)])
        ]
        if len(self) < len(modes) <= (MAX_MODES if self._settings else len(choices)):
            self._settings.append(choices)
            self._names.append(list(named))
            self._modes = modes

    def excluded(self, condition: Condition) -> tuple[int, ...]:
        """The modes in which a condition cannot hold."""
        if condition not in self._excluded:
            # The possibilities of a setting may overlap. Each is still the only one in its modes.
            own = [[i for i, ways in enumerate(s) if condition in ways] for s in self._settings]
            found = []
            for number, (taken, ways) in enumerate(self._modes):
                is_other = any(o and i not in o for i, o in zip(taken, own, strict=True))
                if is_other or not any(map(partial(compatible, condition), ways)):
                    found.append(number)
            self._excluded[condition] = tuple(found)
        return self._excluded[condition]

    def apart_from(self, excluded: Sequence[int]) -> Ways:
        """When the mode is none of these."""
        kept = (ways for number, (_, ways) in enumerate(self._modes) if number not in excluded)
        return [way for ways in kept for way in ways]
