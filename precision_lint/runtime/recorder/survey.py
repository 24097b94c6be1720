"""What `enable` learns beside the trace, from recording the original and from the replay."""

from __future__ import annotations

import os
import sys
from typing import Any

from .keras.checkpoints import Checkpoints
from .patching import find, wrap, wrap_any
from .session import Session

_SEARCHING = ("importlib._bootstrap_external", "importlib.metadata", "importlib_metadata")
"""These list every folder of `sys.path`."""


def install(session: Session) -> None:
    session.trace["survey"] = {"actions": [], "checkpoints": {}, "classes": [], "inputs": []}
    if session.bridge.keras:
        Checkpoints(session).install()
    _note_classes(session)
    _note_inputs(session)


def _note_classes(session: Session) -> None:
    keras, classes = session.bridge.keras, set()

    def create(original: Any, made: Any, /, *args: Any, **kwargs: Any) -> Any:
        classes.add(type(made))
        return original(made, *args, **kwargs)

    def report() -> None:
        names = {base.__name__ for each in list(classes) for base in each.__mro__}
        session.trace["survey"]["classes"] = sorted(names)

    if keras:
        wrap_any(find(keras, "layers.Layer", "losses.Loss", "metrics.Metric"), ["__init__"], create)
    else:
        wrap(sys.modules["torch"].nn.Module, "__init__", create)
    session.at_end.append(report)


def _note_inputs(session: Session) -> None:
    """The files and folders that the script reads through Python, its libraries included."""
    image, paths = session.job["image"], set()

    def audit(event: str, args: tuple[Any, ...]) -> None:
        reads = event == "open" and args[2] & os.O_ACCMODE == os.O_RDONLY
        reads = (reads or event in ("os.listdir", "os.scandir")) and not isinstance(args[0], int)
        if reads and sys._getframe(1).f_globals.get("__name__") not in _SEARCHING:
            paths.add(os.path.abspath(os.fsdecode(args[0] or ".")))

    def report() -> None:
        files = (getattr(each, "__dict__", {}).get("__file__") for each in [*sys.modules.values()])
        paths.update(file for file in files if isinstance(file, str))
        real = (path[len(image) :] if path.startswith(image) else path for path in list(paths))
        session.trace["survey"]["inputs"] = sorted(real)

    sys.addaudithook(audit)
    session.at_end.append(report)
