"""Finds each optimizer step and what was differentiated for it, on every Keras and back end."""

from __future__ import annotations

import abc
import collections
import contextlib
import sys
from typing import Any, Iterator

from ..patching import context, find, inside, subclasses, wrap, wrap_any
from ..session import Session
from . import optimizer_settings

BASES = ("optimizers.Optimizer", "optimizers.legacy.Optimizer", "optimizers.experimental.Optimizer")


class StepHooks(abc.ABC):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._bridge = bridge = session.bridge
        self._scaling: dict[int, Any] = {}  # the innermost optimizers that have scaled a loss
        self._stepping: collections.Counter[int] = collections.Counter()
        self._objective: Any = None  # where no tape says what the weights were differentiated for
        # Keras 3's other bases only raise.
        self._bases = bases = find(bridge.keras, *BASES[: 1 if bridge.keras3 else None])
        wrappers = {
            c for base in bases for c in subclasses(base) if optimizer_settings.is_wrapper(c)
        }
        # A wrapper's subclass inherits the hook.
        self._classes = [*(c for c in wrappers if not wrappers.intersection(c.__bases__)), *bases]

    @abc.abstractmethod
    def _differentiated(self, variables: list[Any], targets: list[Any]) -> None: ...

    @abc.abstractmethod
    def _take(self, optimizer: Any, gradients: list[Any], variables: list[Any]) -> Iterator[Any]:
        """Yield once, the gradients with which the outermost optimizer is to take its step."""

    def install(self) -> None:
        bridge, classes = self._bridge, self._classes
        if bridge.keras3:
            wrap_any(classes, ["apply"], self._apply)
            wrap_any(classes, ["stateless_apply"], self._stateless_apply)
        else:
            wrap_any(classes, ["apply_gradients"], self._apply_gradients)
        wrap_any(classes, ["scale_loss" if bridge.keras3 else "get_scaled_loss"], self._scale_loss)
        if bridge.backend == "torch":
            wrap(sys.modules["torch"].Tensor, "backward", self._differentiate)
        elif bridge.tf:
            wrap(bridge.tf.GradientTape, "gradient", self._gradient)

    def _differentiate(self, original: Any, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._session.flag("differentiates")
        self._objective = tensor.detach()
        return original(tensor, *args, **kwargs)

    def _note_objective(self, weights: list[Any]) -> None:
        if self._objective is not None:
            self._differentiated(weights, [self._objective])
            self._objective = None

    def _scale_loss(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        inner = optimizer_settings.chain(optimizer)[-1]
        self._scaling[id(inner)] = inner
        self._session.flag("scales")
        scaled = original(optimizer, *args, **kwargs)
        if self._bridge.backend == "jax":
            self._objective = scaled
        return scaled

    def _gradient(
        self, original: Any, tape: Any, /, target: Any, sources: Any, *args: Any, **kwargs: Any
    ) -> Any:
        bridge = self._bridge
        variables = [s for s in bridge.tf.nest.flatten(sources) if hasattr(s, "assign")]
        targets = [t for t in bridge.flatten(target) if bridge.is_tensor(t)]
        if variables and targets and not context.quiet and bridge.supported():
            self._differentiated(variables, targets)
        return original(tape, target, sources, *args, **kwargs)

    def _apply_gradients(
        self, original: Any, optimizer: Any, /, grads_and_vars: Any, *args: Any, **kwargs: Any
    ) -> Any:
        pairs = list(grads_and_vars)
        variables = [variable for _, variable in pairs]
        with self._step(optimizer, [gradient for gradient, _ in pairs], variables) as gradients:
            return original(optimizer, list(zip(gradients, variables)), *args, **kwargs)

    def _apply(
        self, original: Any, optimizer: Any, /, grads: Any, trainable_variables: Any = None
    ) -> Any:
        variables = trainable_variables
        if variables is None:
            variables = getattr(optimizer, "_trainable_variables", [])
        elif not optimizer.built and optimizer_settings.is_wrapper(type(optimizer)):
            optimizer.build(variables)  # as `apply` is about to; the scale exists only then
        if self._bridge.backend == "torch":
            self._note_objective(variables)
        with self._step(optimizer, list(grads), list(variables)) as gradients:
            return original(optimizer, gradients, trainable_variables)

    def _stateless_apply(
        self,
        original: Any,
        optimizer: Any,
        /,
        optimizer_variables: Any,
        grads: Any,
        trainable_variables: Any,
    ) -> Any:
        if self._stepping[id(optimizer)]:
            return original(optimizer, optimizer_variables, grads, trainable_variables)
        weights, slots = list(optimizer._trainable_variables), list(optimizer.variables)
        self._note_objective(weights)
        state = zip(weights + slots, [*trainable_variables, *optimizer_variables])
        with self._bridge.keras.StatelessScope(state_mapping=list(state)) as scope:
            with self._step(optimizer, list(grads), weights) as gradients:
                new = original(optimizer, optimizer_variables, gradients, trainable_variables)
                for variable, value in zip(weights + slots, [*new[0], *new[1]]):
                    variable.assign(value)
            return tuple([scope.get_current_value(v) for v in part] for part in (weights, slots))

    @contextlib.contextmanager
    def _step(self, optimizer: Any, gradients: list[Any], variables: list[Any]) -> Iterator[Any]:
        """Surround one step, and yield the gradients to take it with."""
        bridge, nested = self._bridge, optimizer_settings.chain(optimizer)
        self._session.flag("differentiates")
        is_idle = context.quiet or not bridge.supported() or all(g is None for g in gradients)
        if is_idle or self._stepping[id(optimizer)]:
            with inside("recording"):
                yield gradients
            return
        # Replicas take turns inside a step, so on TensorFlow only wrapped optimizers are marked.
        marked = [id(each) for each in (nested if bridge.tf is None else nested[1:])]
        with inside("recording"):
            for given in self._take(optimizer, gradients, variables):
                self._stepping.update(marked)
                try:
                    yield given
                finally:
                    self._stepping.subtract(marked)
