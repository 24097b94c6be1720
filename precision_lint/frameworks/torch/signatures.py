"""What each operation and module does with dtypes, as `make signatures` observed it."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

DATA = Path(__file__).with_name("signatures.jsonl")
MODES = ("plain", "cpu", "cuda")


# What no probe shows without a GPU. These come from PyTorch's source and its issue tracker.
CUDA_REFUSES_FLOAT32_WEIGHTS = frozenset({"nn.LayerNorm", "nn.functional.layer_norm"})
"""A CPU's kernel takes them beside a half input."""
CUDNN_CASTS_TO_FLOAT16 = frozenset({"nn.RNN"})
"""In a bfloat16 region too."""
NOT_AUTOCAST_UP_TO = dict.fromkeys(("rms_norm", "nn.functional.rms_norm", "nn.RMSNorm"), (2, 10))
"""The last release that was seen to leave each alone under CUDA's autocast."""

Result = Any
"""A dtype, `half`, `raises`, `banned`, None if it could not be observed, or a list of these."""


class Signature(NamedTuple):
    """`plain` gives the result outside autocast, and `cpu` and `cuda` how theirs differs.

    A key has a letter for the first of the `operands` and one for the others, or for the weights
    if it is `weighted`: `f` is float32, `h` half, `i` an integer and `b` a boolean.
    """

    name: str
    plain: Mapping[str, Result]
    operands: Sequence[int | str]
    cpu: Mapping[str, Result] = {}
    cuda: Mapping[str, Result] = {}
    weighted: bool = False
    keeps: bool = False
    """Whether it only moves values."""
    reduces: bool = False
    """Whether the result has no axes, unless it is given a `dim`."""
    no_cpu: Sequence[str] = ()
    no_cuda: Sequence[str] = ()

    def result(self, mode: str, key: str) -> Result:
        key = key if key in self.plain else key[0] * 2
        table: Mapping[str, Result] = getattr(self, mode)
        return table.get(key, self.plain[key])


@cache
def _lines() -> dict[str, str]:
    return {line.split('"')[1]: line for line in DATA.read_text(encoding="utf-8").splitlines()}


@cache
def of(name: str) -> Signature | None:
    """The name is written without `torch.`."""
    line = _lines().get(name)
    return None if line is None else Signature(name, **json.loads(line)[1])
