"""Keeps a script eager, since compiled code cannot be observed."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from ..keras.fit import uncompiled
from ..patching import called_by_script, wrap
from ..session import Session, ending


def install(session: Session, torch: Any) -> None:
    def export(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if session.trace["calls"] and called_by_script():
            session.finish(ending("stopped", "where it exports its model"))
        return original(*args, **kwargs)

    def script(original: Any, /, obj: Any, *args: Any, **kwargs: Any) -> Any:
        if not called_by_script():
            return original(obj, *args, **kwargs)
        if session.trace["calls"] and isinstance(obj, torch.nn.Module):
            return export(original, obj, *args, **kwargs)
        session.flag("compile")
        return obj

    wrap(torch, "compile", partial(uncompiled, session))
    wrap(torch.nn.Module, "compile", lambda *args, **kwargs: session.flag("compile"))
    for name, hook in (("script", script), ("trace", export)):
        if hasattr(getattr(torch, "jit", None), name):  # which PyTorch 2.16 lacks
            wrap(torch.jit, name, hook)
    for name in {"torch.export", "torch.onnx"}.intersection(sys.modules):
        wrap(sys.modules[name], "export", export)
