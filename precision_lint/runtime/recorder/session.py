"""The state of one observed run, and its record of data and model calls."""

from __future__ import annotations

import collections
import contextlib
import functools
import hashlib
import json
import os
import platform
import sys
import threading
import traceback
from typing import Any, Callable, NoReturn, Sequence, TypeVar, cast

import numpy as np

from .archive import Archive, Array, measure, sample
from .bridge import Bridge
from .lines import Lines
from .project import Project
from .schema import FORMAT, VERSION, Ending, Job, Layer, Runtime, Trace

CALLS_PER_STEP = 10  # a run stops after this many times --steps model calls without training
MAX_ACCUMULATED = 256  # backward passes towards one step, each of which restarts that count
DRAWS_PER_STEP = 200  # random tensors and dataset elements replayed between two optimizer steps
MAX_OVERFLOWS = 16  # steps that overflow by themselves do not count, up to this many
SAME_DATA = 0.1  # relative distance up to which data counts as the same, rounding aside

Method = TypeVar("Method", bound=Callable[..., Any])


def runtime(bridge: Bridge) -> Runtime:
    version = ""
    if bridge.keras:
        layer_module = sys.modules[bridge.keras.layers.Layer.__module__.partition(".")[0]]
        version = getattr(bridge.keras, "__version__", None) or layer_module.__version__
    return {"python": platform.python_version(), "framework": bridge.framework, "keras": version}


def ending(how: Any, message: str = "", error: str = "", where: str = "") -> Ending:
    return {"how": how, "error": error, "message": message, "where": where, "missing_module": ""}


def on_host(method: Method) -> Method:
    """Run one callback at a time, and never let a fault here pass for the script's own."""

    @functools.wraps(method)
    def guarded(self: Any, *args: Any) -> Any:
        session = getattr(self, "session", self)
        with session.lock:
            try:
                return method(self, *args)
            except Exception as error:
                traceback.print_exc()
                session.finish(ending("unable", f"the recorder failed: {error!r}"))

    return cast(Method, guarded)


class Session:
    def __init__(self, job: Job, bridge: Bridge, replies: int) -> None:
        self.job = job
        self.bridge = bridge
        self.lock = threading.RLock()
        self.archive = Archive(job["output"], job["reference"])
        self.replaying = job["reference"] is not None
        self.clocks: collections.Counter[int] = collections.Counter()  # steps run, by replica
        # By optimizer: its steps, without those that overflowed by themselves.
        self.progress: collections.Counter[int] = collections.Counter()
        self.patience = MAX_OVERFLOWS
        self.keras_loops = 0  # calls of fit, evaluate and the like that are under way
        self.checkpoint_paths: list[str] = []  # what the callbacks of `fit` were to write
        self.most_epochs = 0  # that a call of `fit` asked for
        self.at_end: list[Callable[[], None]] = []
        self._replies = replies
        self._counts: collections.Counter[str] = collections.Counter()
        self._noise = np.random.RandomState(0)
        self._preloaded = set(sys.modules)
        self.trace: Trace = {
            "format": FORMAT,
            "version": VERSION,
            "runtime": runtime(bridge),
            "step_limit": job["steps"],
            "seed": job["seed"],
            "args": job["args"],
            "devices": [],
            "modules": [],
            "script": _digest(job["image"] + job["script"]),
            "sources": {},
            "flags": [],
            "layers": [],
            "weights": {},
            "calls": {},
            "optimizers": [],
            "steps": [],
            "replacements": [],
            "ran": {},
            "cuts": [],
            "non_finite": None,
            "probe": None,
            "ending": ending("finished"),
        }
        self.project = Project(job)
        self.lines = Lines(job, self.project, self.trace["ran"])

    def announce(self, progress: str) -> None:
        self._send({"progress": progress})

    def refused(self, path: str) -> None:
        self._send({"refused": path})

    def _send(self, message: dict[str, str]) -> None:
        with contextlib.suppress(OSError):  # A child of the script may have closed the pipe.
            os.write(self._replies, json.dumps(message).encode() + b"\n")

    def cut(self, what: str) -> None:
        if what not in self.trace["cuts"]:
            self.trace["cuts"].append(what)

    def flag(self, name: str) -> None:
        if name not in self.trace["flags"]:
            self.trace["flags"].append(name)

    def differentiated(self) -> None:
        self.flag("differentiates")
        self._count(f"passes/{self.clocks[0]}")

    def note_device(self, tensor: Any) -> None:
        device = self.bridge.device(tensor)
        if device not in self.trace["devices"]:
            self.trace["devices"].append(device)

    def jitter(self, weight: Array) -> Array:
        """In a control run, the weight as if it had been rounded differently."""
        if not self.job["jitter"]:
            return weight
        return weight * (1 + self.job["jitter"] * self._noise.uniform(-1, 1, weight.shape))

    def _count(self, channel: str) -> int:
        self._counts[channel] += 1
        return self._counts[channel]

    @on_host
    def data(self, source: str, replica: int, arrays: list[Array]) -> list[Array]:
        """Record these arrays, or return the reference's in their place."""
        clock = self.clocks[replica]
        shapes = [list(array.shape) for array in arrays]
        channel = f"{source}/{clock}/{replica}"
        if not source.endswith("_step"):  # so that an extra draw of another shape shifts nothing
            channel += "/" + "_".join("x".join(map(str, shape)) for shape in shapes)
        number = self._count(channel)
        if number > DRAWS_PER_STEP:
            return arrays
        stored: list[Any] = [
            self.archive.share(f"{channel}/{number}/{index}", array)
            for index, array in enumerate(arrays)
        ]
        if any(array is None for array in stored):
            return arrays
        fits = all(new.size == old.size for new, old in zip(stored, arrays))
        if fits:
            stored = [new.reshape(old.shape) for new, old in zip(stored, arrays)]
        if not source.startswith("random") and not (fits and all(map(_same, arrays, stored))):
            self.trace["replacements"].append(
                {
                    "source": source,
                    "clock": clock,
                    "shapes": shapes,
                    "reference_shapes": [list(array.shape) for array in stored],
                }
            )
        return stored if fits else arrays

    @on_host
    def finiteness(self, layers: Sequence[Layer], arrays: list[Array]) -> None:
        """Take whether each layer's output is finite. The last is the model's own."""
        if self.trace["non_finite"] is None and not arrays[0][-1]:
            first = layers[int(np.argmin(arrays[0]))]
            name, where = first["name"], first["where"]
            self.trace["non_finite"] = {"layer": name, "where": where, "clock": self.clocks[0]}

    @on_host
    def outputs(
        self, source: str, model: Layer, dtypes: list[str], replica: int, arrays: list[Array]
    ) -> None:
        clock = self.clocks[replica]
        rows = arrays[0].shape[0] if arrays and arrays[0].ndim else 0
        channel = f"output/{clock}/{replica}/{source}/{rows}"
        key = f"{channel}/{self._count(channel)}"
        samples = [sample(array) for array in arrays]
        self.trace["calls"][key] = {
            "model": model["name"],
            "where": model["where"],
            "clock": clock,
            "dtypes": dtypes,
            "shapes": [list(array.shape) for array in arrays],
            "outputs": [
                measure(array, self.archive.share(f"{key}/{index}", array))
                for index, array in enumerate(samples)
            ],
        }
        if not source.startswith("train"):
            self.announce(f"model call {len(self.trace['calls'])}")
        # The replay goes on for longer, so that a few extra calls do not cut it short.
        limit = CALLS_PER_STEP * self.job["steps"] * (2 if self.replaying else 1)
        acts = bool(self.job["probe"]) and rows == 1  # as an agent may, long before it trains
        limit *= CALLS_PER_STEP if acts else 1
        passes = min(self._counts[f"passes/{clock}"], MAX_ACCUMULATED)
        if replica == 0 and self._count(f"calls/{clock}/{acts}/{passes}") >= limit:
            self.finish(ending("stopped", f"after {limit} model calls without a training step"))

    def finish(self, how: Ending) -> NoReturn:
        """Write the trace and end the process, from whichever thread this is."""
        with self.lock:
            while self.at_end:
                self.at_end.pop()()
            self.trace["ending"] = how
            imported = set(sys.modules) - self._preloaded
            self.trace["modules"] = sorted({name.partition(".")[0] for name in imported})
            root = self.job["image"] + self.job["root"] + os.sep
            for name in sorted(imported):
                path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
                if path.startswith(root) and os.path.isfile(path):
                    self.trace["sources"][path[len(root) :]] = _digest(path)
            tf = self.bridge.tf
            if tf and tf.config.optimizer.get_experimental_options().get("auto_mixed_precision"):
                self.flag("graph-rewrite")
            self.archive.close(self.trace)
            os._exit(0)


def _digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


def _same(array: Array, stored: Array) -> bool:
    if array.dtype.kind != "f":
        return bool(np.array_equal(array, stored))
    found = measure(array, stored)
    return found is not None and found["distance"] <= SAME_DATA * found["reference_norm"]
