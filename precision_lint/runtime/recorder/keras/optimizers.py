"""Observes each optimizer step: on entry, at the update rule, and on return."""

from __future__ import annotations

import collections
import contextlib
import sys
from functools import partial
from typing import Any, Iterator

from ..patching import called_by_script, context, find, inside, subclasses, wrap, wrap_any
from ..session import Session
from ..steps import Backward, StepLog
from . import optimizer_settings
from .weights import Weights

# Where gradients arrive once summed, unscaled and clipped, in each generation of optimizers.
UPDATE_RULES = (
    "_distributed_apply",
    "_distributed_apply_gradients_fn",
    "_distributed_tf_update_step",
)
TORCH_RULE = "keras.src.backend.torch.optimizers.torch_parallel_optimizer"
BASES = ("optimizers.Optimizer", "optimizers.legacy.Optimizer", "optimizers.experimental.Optimizer")


class OptimizerHooks:
    def __init__(self, session: Session, weights: Weights) -> None:
        self._session = session
        self._bridge = session.bridge
        self._weights = weights
        self._backward = Backward(session)
        self._logs: dict[int, StepLog] = {}  # by the innermost optimizer
        self._scaling: dict[int, Any] = {}
        self._stepping: collections.Counter[int] = collections.Counter()
        self._made: dict[int, str] = {}
        self._objective: Any = None  # where no tape says what the weights were differentiated for

    def install(self) -> None:
        bridge, tf = self._bridge, self._bridge.tf
        bases = find(bridge.keras, *BASES[: 1 if bridge.keras3 else None])  # its others only raise
        wrappers = {
            c for base in bases for c in subclasses(base) if optimizer_settings.is_wrapper(c)
        }
        # A wrapper's subclass inherits the hook.
        classes = [*(c for c in wrappers if not wrappers.intersection(c.__bases__)), *bases]
        wrap_any(classes, ["__init__"], self._create)
        if bridge.keras3:
            wrap_any(classes, ["apply"], self._apply)
            wrap_any(classes, ["stateless_apply"], self._stateless_apply)
        else:
            wrap_any(classes, ["apply_gradients"], self._apply_gradients)
        wrap_any(classes, ["scale_loss" if bridge.keras3 else "get_scaled_loss"], self._scale_loss)
        if bridge.backend == "torch":
            bases.append(sys.modules[TORCH_RULE].TorchParallelOptimizer)
            wrap(sys.modules["torch"].Tensor, "backward", self._differentiate)
        if tf is None:
            wrap_any(bases, ["_backend_update_step"], self._backend_update)
            return
        for base in bases:
            wrap_any([base], UPDATE_RULES, self._distributed_update)
        wrap(tf.GradientTape, "gradient", self._gradient)
        clips = ("clip_by_global_norm", "clip_by_norm", "clip_by_value")
        wrap_any([tf, *find(tf, "compat.v2", "compat.v1")], clips, self._clip)

    def _create(self, original: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._made[id(optimizer)] = self._session.lines.where()
        return original(optimizer, *args, **kwargs)

    def _differentiate(self, original: Any, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._session.flag("differentiates")
        self._objective = tensor.detach()
        return original(tensor, *args, **kwargs)

    def _note_objective(self, weights: list[Any]) -> None:
        if self._objective is not None:
            keys = [self._weights.trained_key(weight) for weight in weights]
            self._bridge.observe(partial(self._backward.objective, keys, 0), [self._objective])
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
            keys = [self._weights.trained_key(variable) for variable in variables]
            bridge.observe(partial(self._backward.objective, keys, bridge.replica()), targets)
        return original(tape, target, sources, *args, **kwargs)

    def _clip(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        bridge = self._bridge
        if args and not (context.quiet or context.in_layer) and called_by_script():
            tensors = [t for t in bridge.flatten(args[0]) if bridge.is_tensor(t)]
            tensors = [t for t in tensors if t.dtype.is_floating]
            if tensors and bridge.supported() and bridge.replica() == 0:
                bridge.observe(self._backward.clipped, tensors)
        return original(*args, **kwargs)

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
        with inside("recording"):
            yield from self._take(optimizer, gradients, variables)

    def _take(self, optimizer: Any, gradients: list[Any], variables: list[Any]) -> Iterator[Any]:
        bridge, nested = self._bridge, optimizer_settings.chain(optimizer)
        used = [index for index, gradient in enumerate(gradients) if gradient is not None]
        # Replicas take turns inside a step, so on TensorFlow only wrapped optimizers are marked.
        marked = nested if bridge.tf is None else nested[1:]
        self._session.flag("differentiates")
        if self._stepping[id(optimizer)] or not used or context.quiet or not bridge.supported():
            yield gradients
            return
        log, replica = self._log(optimizer), bridge.replica()
        keys = [self._weights.trained_key(variables[index]) for index in used]
        own = {key: self._own_copy(variables[index]) for key, index in zip(keys, used)}
        own = {key: copy for key, copy in own.items() if copy is not None}
        bridge.observe(partial(log.before, replica), [bridge.read(c) for c in own.values()])
        scale = optimizer_settings.scale(bridge, optimizer)
        (poison,) = bridge.exchange(partial(log.begin, keys, replica), [scale])
        gradients[used[0]] = self._add(gradients[used[0]], poison)
        self._stepping.update(map(id, marked))
        try:
            yield gradients
        finally:
            self._stepping.subtract(map(id, marked))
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
