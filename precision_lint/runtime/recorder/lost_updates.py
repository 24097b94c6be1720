"""Measures how much of an optimizer's step leaves half-precision weights where they were."""

from __future__ import annotations

import numpy as np

from .archive import Array, sample
from .bridge import HALF
from .schema import Step
from .session import Session


class LostUpdates:
    """Each element counts by the size of its gradient, so those near zero count for little."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._gradients: dict[str, Array] = {}
        self.dtypes: dict[str, str] | None = None
        """The weights that this step should move. By default, all of them unless the rate is 0."""

    def given(self, keys: list[str], gradients: list[Array]) -> None:
        if self._session.job["probe"] == "run":
            self._gradients = {key: np.abs(sample(g)) for key, g in zip(keys, gradients)}

    def taken(self, step: Step, key: str, before: Array, after: Array) -> None:
        gradient, probe = self._gradients.pop(key, None), self._session.trace["probe"]
        if gradient is None or probe is None or (dtype := self._dtype(step, key)) not in HALF:
            return
        total = float(np.sum(gradient, dtype="float64"))
        if not 0 < total < np.inf:
            return
        old = sample(before)
        unmoved = (sample(after) == old) & (old != 0)  # Only a constraint or a mask holds a zero.
        probe["lost_updates"].append(
            {
                "optimizer": step["optimizer"],
                "step": step["number"],
                "weight": key,
                "dtype": dtype,
                "elements": before.size * int(np.count_nonzero(gradient)) // gradient.size,
                "share": float(np.sum(gradient[unmoved], dtype="float64")) / total,
            }
        )

    def _dtype(self, step: Step, key: str) -> str:
        if self.dtypes is not None:
            return self.dtypes.get(key, "")
        return self._session.trace["weights"][key]["dtype"] if step["learning_rate"] else ""
