"""Saves each model's weights as Keras would, or in a replay loads what the reference saved."""

from __future__ import annotations

import collections
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..patching import inside, wrap
from ..session import Session


class Checkpoints:
    def __init__(self, session: Session) -> None:
        self._session, self._found = session, session.trace["survey"]["checkpoints"]
        self._layers: dict[int, Any] = {}

    def install(self) -> None:
        wrap(self._session.bridge.keras.layers.Layer, "__init__", self._create)
        self._session.at_end.append(self._exchange)

    def _create(self, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        original(layer, *args, **kwargs)
        self._layers[id(layer)] = layer

    def _exchange(self) -> None:
        """A model is known by the shapes of its weights. One that another holds is left out."""
        ranks: collections.Counter[int] = collections.Counter()
        covered: set[int] = set()
        kind = self._session.bridge.keras.Model
        models = [x for x in self._layers.values() if isinstance(x, kind) and x.built and x.weights]
        for model in sorted(models, key=lambda model: -len(model.weights)):
            if not covered.issuperset(map(id, model.weights)):
                covered.update(map(id, model.weights))
                shapes = zlib.crc32(repr([list(w.shape) for w in model.weights]).encode())
                ranks[shapes] += 1
                with inside("recording"), inside("quiet"):
                    self._one(model, f"checkpoint/{shapes}/{ranks[shapes]}")

    def _one(self, model: Any, key: str) -> None:
        archive, path = self._session.archive, Path(self._session.job["temporary"], "x.weights.h5")
        weights: list[Any] = [
            archive.share(f"{key}/{n}", w) for n, w in enumerate(model.get_weights())
        ]
        error, stored = "", None
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                if not self._session.replaying:
                    model.save_weights(str(path))
                    archive.share(key, np.frombuffer(path.read_bytes(), "uint8"))
                elif (stored := archive.share(key, np.zeros(0))) is None:
                    return
                else:
                    path.write_bytes(stored.tobytes())
                    model.set_weights([np.zeros_like(each) for each in weights])
                    model.load_weights(str(path))
                    if not all(map(np.array_equal, model.get_weights(), weights)):
                        error = "the weights that it loads are not those that were saved"
            except Exception as raised:
                error = f"{type(raised).__name__}: {' '.join(str(raised).split())[:300]}"
        skipped = any("optimizer" in str(each.message) for each in warned)
        self._found[key] = {"model": model.name, "error": error, "skips_optimizer": skipped}
