"""Observes each optimizer step: on entry, at the update rule, and on return."""

from __future__ import annotations

import inspect
import sys
from functools import partial
from typing import Any, Iterator

from ..patching import called_by_script, context, find, wrap_any
from ..session import Session
from ..steps import Backward, StepLog
from . import optimizer_settings
from .stepping import StepHooks
from .weights import Weights

# Where gradients arrive once summed, unscaled and clipped, in each generation of optimizers.
UPDATE_RULES = (
    "_distributed_apply",
    "_distributed_apply_gradients_fn",
    "_distributed_tf_update_step",
)
TORCH_RULE = "keras.src.backend.torch.optimizers.torch_parallel_optimizer"


class OptimizerHooks(StepHooks):
    def __init__(self, session: Session, weights: Weights) -> None:
        super().__init__(session)
        self._weights = weights
        self._backward = Backward(session)
        self._logs: dict[int, StepLog] = {}  # by the innermost optimizer
        self._made: dict[int, str] = {}

    def install(self) -> None:
        super().install()
        tf, bases = self._bridge.tf, list(self._bases)
        wrap_any(self._classes, ["__init__"], self._create)
        if self._bridge.backend == "torch":
            bases.append(sys.modules[TORCH_RULE].TorchParallelOptimizer)
        if tf is None:
            wrap_any(bases, ["_backend_update_step"], self._backend_update)
            return
        for base in bases:
            wrap_any([base], UPDATE_RULES, self._distributed_update)
        clips = ("clip_by_global_norm", "clip_by_norm", "clip_by_value")
        wrap_any([tf, *find(tf, "compat.v2", "compat.v1")], clips, self._clip)

    def _differentiated(self, variables: list[Any], targets: list[Any]) -> None:
        keys = [self._weights.trained_key(variable) for variable in variables]
        objective = partial(self._backward.objective, keys, self._bridge.replica())
        self._bridge.observe(objective, targets)

    def _create(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._made[id(optimizer)] = self._session.lines.where()
        scale = self._session.job["first_scale"]
        if scale and "initial_scale" in inspect.signature(original).parameters and len(args) < 2:
            kwargs["initial_scale"] = kwargs.get("initial_scale") or scale
        return original(optimizer, *args, **kwargs)

    def _clip(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        bridge = self._bridge
        if args and not (context.quiet or context.in_layer) and called_by_script():
            tensors = [t for t in bridge.flatten(args[0]) if bridge.is_tensor(t)]
            tensors = [t for t in tensors if t.dtype.is_floating]
            if tensors and bridge.supported() and bridge.replica() == 0:
                bridge.observe(self._backward.clipped, tensors)
        return original(*args, **kwargs)

    def _take(self, optimizer: Any, gradients: list[Any], variables: list[Any]) -> Iterator[Any]:
        bridge = self._bridge
        used = [index for index, gradient in enumerate(gradients) if gradient is not None]
        log, replica = self._log(optimizer), bridge.replica()
        keys = [self._weights.trained_key(variables[index]) for index in used]
        own = {key: self._own_copy(variables[index]) for key, index in zip(keys, used)}
        own = {key: copy for key, copy in own.items() if copy is not None}
        bridge.observe(partial(log.before, replica), [bridge.read(c) for c in own.values()])
        scale = optimizer_settings.scale(bridge, optimizer)
        (poison,) = bridge.exchange(partial(log.begin, keys, replica), [scale])
        gradients[used[0]] = self._add(gradients[used[0]], poison)
        yield gradients
        counter = optimizer_settings.step_counter(optimizer)
        state = [bridge.read(copy) for copy in (bridge.copies(counter)[0], *own.values())]
        scale = optimizer_settings.scale(bridge, optimizer)
        _, *values = bridge.exchange(partial(log.end, list(own), replica), [scale, *state])
        for copy, value in zip((self._own_copy(counter), *own.values()), values):
            if copy is not None:
                copy.assign(value)

    def _log(self, optimizer: Any) -> StepLog:
        identity = id(optimizer_settings.chain(optimizer)[-1])
        if identity not in self._logs:
            record = optimizer_settings.describe(self._bridge, optimizer)
            record["where"] = self._made.get(identity, "")
            record["wrapped_at"] = self._made.get(id(optimizer), "")
            record["applied_at"] = self._session.lines.where()
            settings = partial(optimizer_settings.settings, optimizer)
            self._logs[identity] = StepLog(self._backward, record, settings)
        self._logs[identity].record["scales_loss"] = identity in self._scaling
        return self._logs[identity]

    def _own_copy(self, variable: Any) -> Any:
        copies, replica = self._bridge.copies(variable), self._bridge.replica()
        return copies[replica] if replica < len(copies) else None

    def _add(self, gradient: Any, poison: Any) -> Any:
        tf = self._bridge.tf
        if tf is None:
            return gradient + self._bridge.keras.ops.cast(poison, gradient.dtype)
        if isinstance(gradient, tf.IndexedSlices):
            values = self._add(gradient.values, poison)
            return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
        gradient = tf.convert_to_tensor(gradient)
        return gradient + tf.cast(poison, gradient.dtype)

    def _backend_update(
        self, original: Any, inner: Any, /, grads: Any, variables: Any, learning_rate: Any
    ) -> Any:
        return original(inner, self._steer(inner, grads, variables, []), variables, learning_rate)

    def _distributed_update(
        self, original: Any, inner: Any, strategy: Any, /, grads_and_vars: Any, *a: Any, **k: Any
    ) -> Any:
        tf, pairs = self._bridge.tf, list(grads_and_vars)
        if id(inner) not in self._logs or context.quiet:
            return original(inner, strategy, pairs, *a, **k)
        pairs = [pair for pair in pairs if pair[0] is not None]
        variables = [variable for _, variable in pairs]
        local = [strategy.experimental_local_results(gradient)[0] for gradient, _ in pairs]
        sparse = [i for i, gradient in enumerate(local) if isinstance(gradient, tf.IndexedSlices)]
        dense = [
            tf.math.unsorted_segment_sum(g.values, g.indices, variable.shape[0])
            if index in sparse
            else tf.convert_to_tensor(g)
            for index, (g, variable) in enumerate(zip(local, variables))
        ]
        steered = self._steer(inner, dense, variables, sparse)
        # A replay can only be given each row's sum, so an original on Keras 3 must take that too.
        if self._session.replaying or self._bridge.keras3:
            for index in sparse:
                rows = tf.unique(local[index].indices).y
                values = tf.gather(steered[index], rows)
                steered[index] = tf.IndexedSlices(values, rows, local[index].dense_shape)
            pairs = list(zip(steered, variables))
        return original(inner, strategy, pairs, *a, **k)

    def _steer(self, inner: Any, gradients: Any, variables: Any, sparse: list[int]) -> list[Any]:
        bridge, log = self._bridge, self._logs.get(id(inner))
        if log is None:
            return list(gradients)
        keys = [self._weights.trained_key(variable) for variable in variables]
        record = partial(log.gradients, keys, [keys[i] for i in sparse], bridge.replica())
        return bridge.exchange(
            record, [optimizer_settings.learning_rate(bridge, inner), *gradients]
        )[1:]
