"""Which Keras a script gets: on JAX and PyTorch, beside tf-keras, and if it picks a back end."""

from __future__ import annotations

import builtins
import os
import sys
import types
from typing import Any

from ..patching import Unable, called_by_script, wrap
from ..session import Session, ending


def install(session: Session) -> None:
    """Give the script a `tensorflow` that holds only `keras`. Keras goes on finding none."""
    keras = session.bridge.keras

    def missing(name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        framework = session.bridge.framework
        raise Unable(f"the script uses `tf.{name}`, and on {framework} there is only `tf.keras`")

    stand_in = types.ModuleType("tensorflow")
    vars(stand_in).update(keras=keras, __getattr__=missing)

    def on_import(
        original: Any,
        /,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> Any:
        parts = name.split(".")
        if level or parts[0] != "tensorflow" or not called_by_script():
            return original(name, globals, locals, fromlist, level)
        session.flag("aliased")
        if len(parts) > 1 and parts[1] != "keras":
            missing(parts[1])
        if len(parts) == 1 or not fromlist:
            return stand_in
        original(".".join(parts[1:]), globals, locals, fromlist, level)
        return sys.modules[".".join(parts[1:])]

    wrap(builtins, "__import__", on_import)


def watch_for_keras_3(session: Session) -> None:
    """Beside tf-keras, a bare `keras` is Keras 3, whose layers are not observed."""

    def on_import(original: Any, /, name: str, *args: Any, **kwargs: Any) -> Any:
        relative = args[3] if len(args) > 3 else kwargs.get("level")
        if name.partition(".")[0] == "keras" and not relative and called_by_script():
            session.flag("bare-keras")
        return original(name, *args, **kwargs)

    wrap(builtins, "__import__", on_import)


def follow_backend(session: Session) -> None:
    """Keras is already imported, so a script that chooses another back end must begin again."""

    def audit(event: str, args: tuple[Any, ...]) -> None:
        chooses = event == "os.putenv" and args[0] == b"KERAS_BACKEND" and session.bridge.keras3
        if chooses and (name := os.fsdecode(args[1])) != session.bridge.backend:
            session.flag(f"backend:{name}")
            session.finish(ending("unable", f"it runs Keras on {name}"))

    os.environ.pop("KERAS_BACKEND")
    sys.addaudithook(audit)
