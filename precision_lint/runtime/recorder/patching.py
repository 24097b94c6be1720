"""Wraps the framework's functions, and tells the script's calls from the framework's own."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from types import FrameType
from typing import Any, Callable, Iterator

FRAMEWORKS = ("tensorflow", "keras", "tf_keras", "jax")


class _Context(threading.local):
    """Where this thread is. Each replica of a strategy has a thread of its own."""

    quiet = False  # in code that is only traced, or that runs in the input pipeline
    in_layer = False
    step = ""  # train_step, test_step or predict_step, while in one
    evaluating = False


context = _Context()


@contextlib.contextmanager
def inside(flag: str, value: object = True) -> Iterator[None]:
    previous = getattr(context, flag)
    setattr(context, flag, value)
    try:
        yield
    finally:
        setattr(context, flag, previous)


def wrapped(original: Any, hook: Callable[..., Any]) -> Any:
    """A function that calls `hook(original, ...)`."""

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    # AutoGraph leaves a function with this mark alone, yet still converts the layers below it.
    vars(wrapper)["autograph_info__"] = None
    return wrapper


def wrap(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """Route `owner.name` through `hook`, if this version of the framework has it."""
    original = getattr(owner, name, None)
    if original is not None:
        setattr(owner, name, wrapped(original, hook))


def quietly(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    with inside("quiet"):
        return original(*args, **kwargs)


def find(root: Any, *paths: str) -> list[Any]:
    """The distinct objects that these dotted paths name in this version of the framework."""
    found = {}
    for path in paths:
        with contextlib.suppress(AttributeError, ImportError):
            value = functools.reduce(getattr, path.split("."), root)
            found[id(value)] = value
    return list(found.values())


def loaded(name: str, *modules: str) -> list[Any]:
    """The class `name` from those private modules that exist; they move between versions."""
    found = (getattr(sys.modules.get("tensorflow.python." + m), name, None) for m in modules)
    return list({cls for cls in found if cls is not None})


def subclasses(cls: type) -> list[type]:
    found = [cls]
    children: list[type] = type.__subclasses__(cls)
    for child in children:
        found += [c for c in subclasses(child) if c not in found]
    return found


def is_framework(module: str) -> bool:
    return module.partition(".")[0] in FRAMEWORKS


def called_by_script() -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith((str(__package__), "tensorflow.python.autograph")):
            return not is_framework(module)
        frame = frame.f_back
    return False
