"""Names the weights alike on both sides, and gives the replay the original's initial values."""

from __future__ import annotations

import collections
import functools
from typing import Any

from ..archive import Array
from ..bridge import dtype_name, is_float
from ..session import Session, on_host


class Weights:
    """A weight's key is its layer's class, its shape, and its rank among those that share both.

    Names and the order of `model.weights` change between Keras versions; this does not.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.due = False  # a graph that uses the pending weights has been traced
        self._variables: dict[str, Any] = {}
        self._pending: list[str] = []
        self._keys: dict[int, str] = {}
        self._ranks: collections.Counter[str] = collections.Counter()

    def add(self, layer: Any, variable: Any) -> None:
        if is_float(variable):
            self._pending.append(self._register(type(layer).__name__, layer.name + "/", variable))

    def key(self, variable: Any) -> str | None:
        identity = id(self.session.bridge.copies(variable)[0])
        if identity not in self._keys:  # Keras 3 may make a variable's storage long after it
            for key, known in self._variables.items():
                self._keys[id(self.session.bridge.copies(known)[0])] = key
        return self._keys.get(identity)

    def trained_key(self, variable: Any) -> str:
        """The key of a variable that is being trained, whether or not a layer made it."""
        return self.key(variable) or self._register("Variable", "", variable)

    def _register(self, kind: str, prefix: str, variable: Any) -> str:
        group = f"{kind}_{'x'.join(str(size) for size in variable.shape)}"
        self._ranks[group] += 1
        key = f"{group}_{self._ranks[group]}"
        self._variables[key] = variable
        stored = self.session.bridge.copies(variable)[0]
        self.session.trace["weights"][key] = {
            "name": prefix + variable.name.rpartition("/")[2].partition(":")[0],
            # Within another layer's call, Keras 3's `dtype` is the one that it casts to.
            "dtype": dtype_name(variable._dtype if stored is None else stored.dtype),
            "trainable": bool(variable.trainable),
            "clock": self.session.clocks[0],
        }
        return key

    def synchronise(self) -> None:
        """Copy the weights made so far: now, or just before the graph being traced first runs."""
        self.due = bool(self._pending)
        if self._pending and not self.session.bridge.tracing():
            pending, self._pending = self._pending, []
            waiting = [key for key in pending if not self._copy(key)]
            self._pending += waiting
            self.due = bool(waiting)

    @on_host
    def _copy(self, key: str) -> bool:
        bridge = self.session.bridge
        copies = bridge.copies(self._variables[key])
        if copies[0] is None or (bridge.tf and not copies[0].is_initialized()):
            return False
        value = bridge.read(copies[0])
        self.session.note_device(value)
        (initial,) = bridge.exchange(functools.partial(self._initial, key), [value])
        if self.session.replaying:
            for copy in copies:
                copy.assign(initial)
        return True

    def _initial(self, key: str, arrays: list[Array]) -> list[Array]:
        stored = self.session.archive.share(f"initial/{key}", arrays[0])
        return arrays if stored is None else [self.session.jitter(stored)]
