"""How far two right runs may be apart, derived from the coarsest dtype in the original."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from precision_lint.runtime.recorder.schema import Measure, Trace

EPSILON = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}
SETTING = 1e-5  # a hyperparameter is float32 in one version and a Python float in another
USEFUL = 0.45  # a wider tolerance would let a wrong factor of two through
SMALL_LOSS = 0.1  # a loss below this is compared as if it were this large


class Tolerance(NamedTuple):
    outputs: float
    loss: float
    gradient_norm: float
    gradients: float  # one weight's gradient, which jumps when a ReLU or a maximum flips

    def is_useful(self) -> bool:
        """Whether a wrong factor of two, or a gradient of zero, would still show."""
        return max(self.loss, self.gradient_norm, self.outputs / 2, self.gradients / 2) <= USEFUL


def epsilon(trace: Trace) -> float:
    dtypes = {layer["compute_dtype"] for layer in trace["layers"]}
    dtypes.update(dtype for call in trace["calls"].values() for dtype in call["dtypes"])
    return max(EPSILON.get(dtype, 0) for dtype in {*dtypes, "float32"})


def for_trace(trace: Trace) -> Tolerance:
    root = math.sqrt(epsilon(trace))
    return Tolerance(root, root, root, 4 * root)


def for_outlier(usual: float) -> float:
    """What a single step may reach."""
    return max(usual, min(4 * usual, USEFUL))


def for_update(dtype: str) -> float:
    """Updates are computed from equal gradients, so only the variable's dtype matters."""
    return 4 * math.sqrt(max(EPSILON.get(dtype, 0), EPSILON["float32"]))


def relative(distance: float, size: float) -> float:
    if distance == 0:
        return 0.0
    return distance / size if size else math.inf


def combined(measures: Iterable[Measure]) -> tuple[float, float, float]:
    """This run's norm, the reference's and their dot product, over all the arrays together."""
    found = list(measures)
    return (
        math.hypot(*(measure["norm"] for measure in found)),
        math.hypot(*(measure["reference_norm"] for measure in found)),
        sum(measure["dot"] for measure in found),
    )
