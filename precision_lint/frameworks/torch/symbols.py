"""PyTorch's names for mixed precision: their spellings, and what replaces the deprecated ones."""

import re
from typing import NamedTuple

Release = tuple[int, int]

ANALYSED = "2.13.0"
"""The version whose behaviour is modelled. A test of the version takes the arm for this one."""
APEX = "apex.amp"
AUTOCAST, SCALER = "torch.amp.autocast", "torch.amp.GradScaler"


class Deprecated(NamedTuple):
    """Its successor, which exists `since` a release, must be told the `device`."""

    successor: str
    device: str
    since: Release


DEPRECATED = {
    **{
        f"torch.{device}.amp.{name}": Deprecated(f"torch.amp.{name}", device, since)
        for device in ("cuda", "cpu")
        for name, since in (("autocast", (1, 10)), ("GradScaler", (2, 3)))
    },
    **{
        f"torch.cuda.amp.{name}": Deprecated(f"torch.amp.{name}", "cuda", (2, 4))
        for name in ("custom_fwd", "custom_bwd")
    },
    **{
        f"torch.{verb}_autocast_{word}_{what}": Deprecated(
            f"torch.{verb}_autocast_{what}", word.replace("gpu", "cuda"), (2, 4)
        )
        for verb, what, words in (
            ("get", "dtype", "gpu cpu xla ipu"),
            ("set", "dtype", "gpu cpu xla ipu"),
            ("is", "enabled", "cpu xla ipu"),
            ("set", "enabled", "cpu xla ipu"),
        )
        for word in words.split()
    },
}
OLD_MODULES = ("torch.cuda.amp", "torch.cpu.amp")
DEFAULT_DTYPES = {"cuda": "float16", "cpu": "bfloat16"}

_ALIASES = {
    "torch.autocast": AUTOCAST,
    "torch.GradScaler": SCALER,
    "torch.half": "torch.float16",
    "torch.float": "torch.float32",
    "torch.double": "torch.float64",
    "torch.long": "torch.int64",
    "torch.int": "torch.int32",
    "torch.short": "torch.int16",
    "torch.autograd.function.Function": "torch.autograd.Function",
    "torch.nn.parameter.Parameter": "torch.nn.Parameter",
}
_INNER = re.compile(
    r"(?<=\.amp)\.(?:autocast_mode|grad_scaler|amp)(?=\.)|(?<=^torch\.nn)\.modules(?:\.[a-z_]+)?"
    r"(?=\.[A-Z])|(?<=\.utils)\.clip_grad(?=\.)"
)
_VERSIONED = frozenset({*DEPRECATED, *(each.successor for each in DEPRECATED.values())})


def spelling(path: str) -> tuple[str, bool]:
    """The name that all spellings of a path share, and whether only some versions have it."""
    name = _INNER.sub("", path) if path.startswith(("torch.", "apex.")) else path
    name = _ALIASES.get(name, name)
    return name, name in _VERSIONED


def current(name: str) -> str:
    return DEPRECATED[name].successor if name in DEPRECATED else name


def spellings(*names: str) -> list[str]:
    """These names, and the deprecated ones that they replace."""
    return [*names, *(old for old, new in DEPRECATED.items() if new.successor in names)]
