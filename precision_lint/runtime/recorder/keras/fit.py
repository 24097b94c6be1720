"""Cuts `fit` and `evaluate` short, and replays the batches of Keras's own loops."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
from functools import partial
from typing import Any, Iterator

from ..bridge import HALF, dtype_name
from ..patching import context, inside, is_framework, loaded, wrap, wrap_any, wrapped
from ..session import MAX_OVERFLOWS, Session, ending
from .data import replay

ENTRIES = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")
EPOCHS = 3  # the steps are spread over this many, so that callbacks and validation are reached
STEPS = ("train_step", "test_step", "predict_step")
FUNCTION_MODULES = ("eager.def_function", "eager.polymorphic_function.polymorphic_function")


def install(session: Session) -> None:
    keras = session.bridge.keras
    wrap(keras.Model, "fit", partial(_fit, session))
    wrap(keras.Model, "evaluate", partial(_evaluate, session))
    for name in ENTRIES:
        wrap(keras.Model, name, partial(_watch_steps, session))
    if not session.bridge.keras3:
        package = keras.layers.Layer.__module__.rpartition(".")[0]
        wrap(sys.modules[package + ".data_adapter"].DataHandler, "steps", partial(_steps, session))
    without_compilation(session)


def without_compilation(session: Session) -> None:
    """JAX's is off for the whole process."""
    if session.bridge.tf:
        wrap_any(
            loaded("Function", *FUNCTION_MODULES), ["__init__"], partial(_without_xla, session)
        )
    elif session.bridge.backend == "torch":
        wrap(sys.modules["torch"], "compile", partial(uncompiled, session))
    elif importlib.util.find_spec("jax.experimental.rnn"):
        wrap(
            importlib.import_module("jax.experimental.rnn"), "lstm", partial(_as_compiled, session)
        )


def uncompiled(session: Session, original: Any, /, model: Any = None, **options: Any) -> Any:
    session.flag("compile")
    return original(model, **{**options, "disable": True})


def _as_compiled(session: Session, original: Any, /, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Keras falls back if cuDNN's LSTM raises. Under `jit` it raises later, where none can."""
    try:
        return original(x, *args, **kwargs)
    except Exception as error:
        if context.step and dtype_name(x.dtype) in HALF:
            message = f"once this step is compiled, cuDNN's LSTM refuses {x.dtype}: {error}"
            session.finish(ending("crashed", message, type(error).__name__, session.lines.where()))
        raise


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


class _Schedule:
    """Ends each epoch of one `fit` after its share of the steps, and the whole after the last."""

    def __init__(self, session: Session, model: Any, epochs: int) -> None:
        self._session, self._model, self._epochs = session, model, epochs
        self._start = session.progress.copy()
        reference = session.archive.reference
        short = reference is None or reference["version"] > 1
        self._spread = max(1, min(EPOCHS, epochs, session.job["steps"])) if short else 1
        self._epoch, self._trained, self._batches = 1, 0, 0
        self._paused = self._cut = False

    def batch_ended(self, callback: Any, batch: int, logs: Any = None) -> None:
        self._batches, self._trained = self._batches + 1, self._epoch
        limit, progress = self._session.job["steps"], self._session.progress - self._start
        done = min(progress.values(), default=self._batches - MAX_OVERFLOWS)
        whole = batch + 1 == callback.params.get("steps")
        if done >= limit:
            self._model.stop_training = True
            self._cut |= not (whole and self._epoch == self._epochs)
        elif done * self._spread >= limit * self._epoch and not self._model.stop_training:
            self._paused = self._model.stop_training = not whole
            self._cut |= not whole
        if self._cut:
            self._session.flag("shortened")

    def epoch_ended(self, callback: Any, epoch: int, logs: Any = None) -> None:
        """This comes before the script's callbacks, which may stop the training themselves."""
        if self._paused:
            self._paused = self._model.stop_training = False
        self._epoch += 1

    def note(self, where: str) -> None:
        if self._cut:
            epochs = f"{self._trained} of {self._epochs} epochs"
            self._session.cut(f"`fit` at {where} ran {self._batches} batches, in {epochs}")


def _fit(session: Session, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(original).bind(*args, **kwargs)
    given = call.arguments
    schedule = _Schedule(session, args[0], given.get("epochs", 1) - given.get("initial_epoch", 0))
    first, last = (
        {"on_epoch_end": schedule.epoch_ended},
        {"on_train_batch_end": schedule.batch_ended},
    )
    add_callbacks(session, call, first, last)
    callbacks = getattr(given["callbacks"], "callbacks", given["callbacks"])
    session.most_epochs = max(session.most_epochs, given.get("epochs", 1))
    session.checkpoint_paths += [str(c.filepath) for c in callbacks if hasattr(c, "filepath")]
    given["shuffle"] = False
    try:
        with inside("whole_epochs", given.get("steps_per_epoch") is None):
            return original(*call.args, **call.kwargs)
    finally:
        schedule.note(session.lines.where())


def _evaluate(session: Session, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    def on_test_batch_end(callback: Any, batch: int, logs: Any = None) -> None:
        if batch + 1 >= session.job["steps"]:
            callback.model.stop_evaluating = True
            if batch + 1 != callback.params.get("steps"):
                session.cut(f"each evaluation ran at most {batch + 1} batches")

    if not session.bridge.keras3:
        with inside("evaluating"):
            return original(*args, **kwargs)
    call = inspect.signature(original).bind(*args, **kwargs)
    add_callbacks(session, call, {}, {"on_test_batch_end": on_test_batch_end})
    return original(*call.args, **call.kwargs)


def _steps(session: Session, original: Any, handler: Any) -> Iterator[int]:
    """Keras 2 has no `stop_evaluating`, and 2.3 heeds `stop_training` only between epochs."""
    model, limit = handler._model, session.job["steps"] if context.evaluating else None
    already_stopped = getattr(model, "stop_training", False)
    if context.whole_epochs and handler._adapter.get_size() is not None:
        # Else, with arrays, the next epoch would begin where this one is cut.
        handler._adapter.should_recreate_iterator = lambda: True
    for count, step in enumerate(original(handler)):
        if count == limit:
            session.cut(f"each evaluation ran at most {count} batches")
            return
        if getattr(model, "stop_training", False) and not already_stopped:
            return
        yield step


def add_callbacks(session: Session, call: inspect.BoundArguments, *hooks: dict[str, Any]) -> None:
    """Put one callback before the script's own, and one after them."""
    base = session.bridge.keras.callbacks.Callback
    first, last = (
        type("Limit", (base,), {name: _method(hook) for name, hook in each.items()})()
        for each in hooks
    )
    given: Any = call.arguments.get("callbacks")
    if not hasattr(given, "callbacks"):
        call.arguments["callbacks"] = [first, *session.bridge.flatten(given or []), last]
        return
    for callback in (first, last):  # a CallbackList, which is also what `fit` hands to `evaluate`
        callback.set_model(call.args[0])
        callback.set_params({})
    given.callbacks[:] = [first, *given.callbacks, last]


def _method(hook: Any) -> Any:
    return lambda callback, *args, **kwargs: hook(callback, *args, **kwargs)
