"""Runs in which the script trains freely: nothing is replayed, cut short or kept from compiling."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from ..keras.data import seed
from ..patching import find, wrap
from ..session import Session
from . import on_keras, on_pytorch
from .logs import Curves, Stopwatch


def install(session: Session) -> None:
    framework = on_keras if session.bridge.keras else on_pytorch
    seed(session)
    framework.prepare(session)
    _vary_seeds(session)
    if session.job["free"] == "curve":
        framework.record_losses(Curves(session))
    else:
        framework.time_steps(Stopwatch(session))


def _vary_seeds(session: Session) -> None:
    """A script that sets its own seed would otherwise give one run however often it is run."""

    def shifted(original: Any, /, seed: Any = None, **options: Any) -> Any:
        is_number = isinstance(seed, (int, np.integer))
        return original(seed + session.job["variation"] if is_number else seed, **options)

    bridge = session.bridge
    places = [(random, "seed"), (np.random, "seed"), (np.random, "default_rng")]
    places += [(owner, "set_seed") for owner in find(bridge.tf, "random")]
    places += [(owner, "set_random_seed") for owner in find(bridge.keras, "utils")]
    places += [(owner, "manual_seed") for owner in find(bridge, "torch")]
    for owner, name in places if session.job["variation"] else ():
        if hasattr(owner, name):
            wrap(owner, name, shifted)
