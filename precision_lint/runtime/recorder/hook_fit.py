"""Cuts `fit` and `evaluate` short, and replays the batches of Keras's own loops."""

from __future__ import annotations

import inspect
import itertools
import sys
from functools import partial
from typing import Any, Iterator

from .hook_data import replay
from .patching import context, inside, is_framework, loaded, wrap, wrapped
from .session import Session
from .steps import MAX_OVERFLOWS

ENTRIES = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")
STEPS = ("train_step", "test_step", "predict_step")


def install(session: Session) -> None:
    keras = session.bridge.keras
    wrap(keras.Model, "fit", partial(_fit, session))
    wrap(keras.Model, "evaluate", partial(_evaluate, session))
    for name in ENTRIES:
        wrap(keras.Model, name, partial(_watch_steps, session))
    if not session.bridge.keras3:
        package = keras.layers.Layer.__module__.rpartition(".")[0]
        wrap(sys.modules[package + ".data_adapter"].DataHandler, "steps", partial(_steps, session))
    modules = ("eager.def_function", "eager.polymorphic_function.polymorphic_function")
    for cls in loaded("Function", *modules):
        wrap(cls, "__init__", partial(_without_xla, session))


def _without_xla(session: Session, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """XLA cannot compile a call to the host. Keras's own convolutions make none, and need it."""
    function = args[1] if len(args) > 1 else kwargs.get("python_function")
    module, name = (getattr(function, key, None) or "" for key in ("__module__", "__name__"))
    for option in ("jit_compile", "experimental_compile"):
        if kwargs.get(option) and not (is_framework(module) and "conv" in name):
            kwargs[option] = None
            session.flag("xla")
    return original(*args, **kwargs)


def _watch_steps(session: Session, original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    for name in STEPS:  # on the instance, since a subclass may override them
        step = getattr(model, name)
        if not hasattr(step, "replays_batches") and session.bridge.supported():
            vars(model)[name] = wrapped(step, partial(_step, session, name))
            vars(model)[name].replays_batches = True
    session.keras_loops += 1
    try:
        return original(model, *args, **kwargs)
    finally:
        session.keras_loops -= 1


def _step(session: Session, name: str, original: Any, /, *args: Any) -> Any:
    if context.step or context.quiet:
        return original(*args)
    *state, batch = args  # JAX passes its state first
    with inside("step", name):
        return original(*state, replay(session, name, batch))


def _fit(session: Session, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    start, limit = session.progress.copy(), session.job["steps"]
    batches = itertools.count(1)

    def on_train_batch_end(callback: Any, batch: int, logs: Any = None) -> None:
        done, progress = next(batches), (session.progress - start).values()
        if min(progress, default=done - MAX_OVERFLOWS) >= limit:
            callback.model.stop_training = True
            if done != (callback.params.get("steps") or 0) * callback.params.get("epochs", 1):
                session.flag("shortened")

    call = _with_callback(session, original, args, kwargs, on_train_batch_end)
    call.arguments["shuffle"] = False
    return original(*call.args, **call.kwargs)


def _evaluate(session: Session, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    def on_test_batch_end(callback: Any, batch: int, logs: Any = None) -> None:
        if batch + 1 >= session.job["steps"]:
            callback.model.stop_evaluating = True

    if not session.bridge.keras3:
        with inside("evaluating"):
            return original(*args, **kwargs)
    call = _with_callback(session, original, args, kwargs, on_test_batch_end)
    return original(*call.args, **call.kwargs)


def _steps(session: Session, original: Any, handler: Any) -> Iterator[int]:
    """Keras 2 has no `stop_evaluating`, and 2.3 heeds `stop_training` only between epochs."""
    model, limit = handler._model, session.job["steps"] if context.evaluating else None
    already_stopped = getattr(model, "stop_training", False)
    for step in itertools.islice(original(handler), limit):
        if getattr(model, "stop_training", False) and not already_stopped:
            return
        yield step


def _with_callback(
    session: Session, original: Any, args: Any, kwargs: Any, method: Any
) -> inspect.BoundArguments:
    call = inspect.signature(original).bind(*args, **kwargs)
    callback = type("Stop", (session.bridge.keras.callbacks.Callback,), {method.__name__: method})()
    given: Any = call.arguments.get("callbacks")
    if not hasattr(given, "callbacks"):
        call.arguments["callbacks"] = [*session.bridge.flatten(given or []), callback]
    else:  # a CallbackList, which is also what `fit` hands to `evaluate`
        callback.set_model(args[0])
        callback.set_params({})
        given.callbacks.append(callback)
    return call
