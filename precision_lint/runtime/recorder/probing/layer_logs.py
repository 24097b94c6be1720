"""What is kept of each layer: what its numbers are, and how far they are from float32's."""

from __future__ import annotations

import collections
import itertools
from typing import Any

from ..archive import Array, measure, sample
from ..bridge import HALF
from ..patching import is_framework
from ..session import ending
from ..symptoms import LayerLog, Place
from . import values
from .flow import Flow
from .stage import CallSite, ProbeState, dtype_of, leaves
from .workload import Workload

SHADOWED_CALLS = 3


class LayerLogs:
    def __init__(self, stage: ProbeState, flow: Flow, workload: Workload) -> None:
        self._stage, self._flow, self.workload = stage, flow, workload
        self._session, self._logs = stage.session, stage.probe["layers"]
        self._calls, self._order = 0, itertools.count(1)
        self._makers: values.Marks[LayerLog] = values.Marks()
        self._counts: collections.Counter[int] = collections.Counter()

    def _add(self, layer: Any, made: Place | None, direct: bool) -> LayerLog:
        log: LayerLog = {
            "name": "",
            "kind": type(layer).__name__,
            "made": made,
            "builtin": is_framework(type(layer).__module__),
            "direct": direct,
            "compute_dtype": "",
            "origin": "policy",
            "used": False,
            "is_output": False,
            "output_of": "",
            "is_consumed": False,
            "method": None,
            "own_results": [],
            "kernel": [],
            "order": 0,
            "activations": [],
            "gradients": [],
            "multiply_adds": {},
            "products": 0,
        }
        self._logs.append(log)
        return log

    def _end_call(self, name: str, result: Any) -> None:
        """An outermost layer has returned."""
        self._flow.matters(result, f"the output of `{name}`")
        self._calls += 1
        self.workload.end_call()
        for tensor in leaves(result):
            if maker := self._makers.get(tensor):
                maker["is_output"], maker["output_of"] = True, name
                self._stage.outputs.set(tensor, maker)

    def _returned(self, number: int, result: Any) -> None:
        session = self._session
        for tensor in leaves(result):
            array = self._stage.array(tensor)
            if array is None or "float" not in dtype_of(tensor):
                continue
            log = self._logs[number]
            if log["direct"] and not self._makers.get(tensor):
                self._makers.set(tensor, log)
            log["order"] = log["order"] or next(self._order)
            values.add_to_histogram(log["activations"], array)
            if self._calls < SHADOWED_CALLS and not session.clocks[0]:
                self.workload.returned(tensor, array.size * (2 if dtype_of(tensor) in HALF else 4))
                self._compare(number, sample(array, 1 << 12).astype("float32"))
        reference = session.archive.reference
        if reference and not reference["steps"] and self._calls >= SHADOWED_CALLS:
            session.finish(ending("stopped"))

    def _compare(self, number: int, array: Array) -> None:
        self._counts[number] += 1
        stored = self._session.archive.share(f"layer/{number}/{self._counts[number]}", array)
        found = measure(array, stored)
        # Beyond float16's range there are only masks, whose size the code chooses by the dtype.
        if found and found["norm"] and values.largest(array) <= values.FLOAT16_MAX:
            error = found["distance"] / found["norm"]
            self._stage.probe["drifts"].append(
                {"layer": number, "call": self._calls, "error": error}
            )

    def gradient(self, spot: CallSite, tensor: Any) -> None:
        array = self._stage.array(tensor)
        if spot.layers and array is not None and "float" in array.dtype.name:
            values.add_to_histogram(self._logs[spot.layers[0]]["gradients"], array, 1024)
