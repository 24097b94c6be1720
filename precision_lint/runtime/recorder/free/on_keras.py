"""Reads the losses or the times of a Keras script's steps."""

from __future__ import annotations

import inspect
import math
from functools import partial
from typing import Any, Iterator

from ..archive import Array
from ..keras import alias, fit, optimizer_settings
from ..keras.stepping import StepHooks
from ..patching import loaded, wrap, wrap_any
from ..session import Session
from .logs import Curves, Stopwatch


def prepare(session: Session) -> None:
    session.bridge.keras.utils.set_random_seed(session.job["seed"])
    if session.bridge.tf is None:
        alias.install(session)


def record_losses(curves: Curves) -> None:
    fit.without_compilation(curves.session)
    _Losses(curves).install()


class _Losses(StepHooks):
    """A dynamic scale falls just when it skips a step."""

    def __init__(self, curves: Curves) -> None:
        super().__init__(curves.session)
        self._curves = curves
        self._objectives: dict[int, float] = {}  # by variable

    def _keys(self, variables: list[Any]) -> list[int]:
        return [id(self._bridge.copies(variable)[0]) for variable in variables]

    def _differentiated(self, variables: list[Any], targets: list[Any]) -> None:
        keys = self._keys(variables)

        def keep(arrays: list[Array]) -> None:
            self._objectives.update(dict.fromkeys(keys, sum(float(x.sum()) for x in arrays)))

        if self._bridge.replica() == 0:
            self._bridge.observe(keep, targets)

    def _take(self, optimizer: Any, gradients: list[Any], variables: list[Any]) -> Iterator[Any]:
        before = optimizer_settings.scale(self._bridge, optimizer) + 0  # PyTorch's would change
        yield gradients
        scales = [before, optimizer_settings.scale(self._bridge, optimizer)]
        if self._bridge.replica() == 0:
            self._bridge.observe(partial(self._stepped, optimizer, self._keys(variables)), scales)

    def _stepped(self, optimizer: Any, keys: list[int], scales: list[Array]) -> None:
        inner, (before, after) = optimizer_settings.chain(optimizer)[-1], map(float, scales)
        loss = next((self._objectives[key] for key in keys if key in self._objectives), math.nan)
        loss /= before if id(inner) in self._scaling else 1
        self._curves.step(inner, loss, after < before, after)


def time_steps(stopwatch: Stopwatch) -> None:
    """Nothing is added to a graph, so that it compiles as it would."""
    session = stopwatch.session

    def timed_fit(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(original).bind(model, *args, **kwargs)
        ended = {"on_train_batch_end": lambda *args, **kwargs: stopwatch.step(model)}
        fit.add_callbacks(session, call, {}, ended)
        session.keras_loops += 1
        try:
            return original(*call.args, **call.kwargs)
        finally:
            session.keras_loops -= 1

    wrap(session.bridge.keras.Model, "fit", timed_fit)
    if session.bridge.backend != "jax":  # whose own loops are compiled out of sight
        _OwnLoop(stopwatch).install()


class _OwnLoop(StepHooks):
    """A step is an update that runs at once, or a call of a `tf.function` that holds one."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        super().__init__(stopwatch.session)
        self._stopwatch, self._traced_a_step = stopwatch, False
        self._training: dict[int, Any] = {}

    def install(self) -> None:
        super().install()
        if self._bridge.tf:
            wrap_any(loaded("Function", *fit.FUNCTION_MODULES), ["__call__"], self._call)

    def _differentiated(self, variables: list[Any], targets: list[Any]) -> None:
        """The loss is not read, since that would hold the device up."""

    def _take(self, optimizer: Any, gradients: list[Any], variables: list[Any]) -> Iterator[Any]:
        yield gradients
        if self._bridge.tracing():
            self._traced_a_step = True
        elif not self._session.keras_loops:
            self._stopwatch.step(optimizer)

    def _call(self, original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._bridge.tracing() or self._session.keras_loops:
            return original(function, *args, **kwargs)
        self._traced_a_step = False
        result = original(function, *args, **kwargs)
        if self._traced_a_step:
            self._training[id(function)] = function
        if id(function) in self._training:
            self._stopwatch.step(function)
        return result
