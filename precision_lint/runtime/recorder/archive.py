"""The arrays of a trace: a zip file of `.npy` members beside one JSON manifest."""

from __future__ import annotations

import json
import zipfile
from typing import Any

import numpy as np

from .schema import MANIFEST, Measure, Trace

Array = Any  # NumPy 1.18, which TensorFlow 2.3 needs, has no generic array type


class Archive:
    """Stores this run's arrays or, given a reference, hands out that one's instead."""

    def __init__(self, output: str, reference: str | None) -> None:
        self._output = zipfile.ZipFile(output, "w", allowZip64=True)
        self._reference = zipfile.ZipFile(reference) if reference else None
        self.reference: Trace | None = None
        if self._reference:
            self.reference = json.loads(self._reference.read(MANIFEST))

    def share(self, name: str, array: Array) -> Array | None:
        """Store `array` when recording. When replaying, return what was stored under `name`."""
        if self._reference is None:
            storable = array.astype("S") if array.dtype == object else array
            with self._output.open(name + ".npy", "w", force_zip64=True) as member:
                np.save(member, storable, allow_pickle=False)
            return None
        try:
            with self._reference.open(name + ".npy") as member:
                stored = np.load(member, allow_pickle=False)
        except KeyError:
            return None
        return stored.astype(object) if array.dtype == object else stored

    def close(self, trace: Trace) -> None:
        self._output.writestr(MANIFEST, json.dumps(trace), zipfile.ZIP_DEFLATED)
        self._output.close()


def sample(array: Array, limit: int = 1 << 16) -> Array:
    """At most `limit` elements, the same ones for every array of this size."""
    flat = array.reshape(-1)
    if flat.size <= limit:
        return flat
    return flat[np.random.RandomState(0).randint(flat.size, size=limit)]


def norm(array: Array) -> float:
    values = array[np.isfinite(array)].astype("float64")
    return float(np.sqrt(np.sum(values * values)))


def measure(array: Array, reference: Array | None) -> Measure | None:
    if reference is None or reference.shape != array.shape:
        return None
    ours, theirs = (a.astype("float64").reshape(-1) for a in (array, reference))
    ours_finite, theirs_finite = np.isfinite(ours), np.isfinite(theirs)
    both = ours_finite & theirs_finite
    gaps = np.where(ours_finite == theirs_finite, 0.0, np.inf)
    gaps[both] = np.abs(ours[both] - theirs[both])
    worst = int(np.argmax(gaps)) if gaps.size else None
    return {
        "norm": norm(ours[both]),
        "reference_norm": norm(theirs[both]),
        "distance": norm(gaps[both]),
        "dot": float(np.sum(ours[both] * theirs[both])),
        "finite": bool(ours_finite.all()),
        "reference_finite": bool(theirs_finite.all()),
        "worst": [0.0, 0.0] if worst is None else [float(theirs[worst]), float(ours[worst])],
    }
