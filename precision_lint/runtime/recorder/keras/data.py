"""Gives both sides the same data: batches, dataset elements and the script's random tensors."""

from __future__ import annotations

import random
from functools import partial
from typing import Any

import numpy as np

from ..bridge import is_float
from ..patching import called_by_script, context, find, loaded, quietly, subclasses, wrap, wrap_any
from ..session import Session

DRAWS = (
    "beta",
    "binomial",
    "categorical",
    "gamma",
    "normal",
    "poisson",
    "randint",
    "random_bernoulli",
    "random_normal",
    "random_uniform",
    "shuffle",
    "truncated_normal",
    "uniform",
)


def replay(session: Session, source: str, structure: Any, differentiable: bool = False) -> Any:
    """Record the tensors and arrays in `structure`, or put the reference's in their place."""
    bridge = session.bridge
    leaves = bridge.flatten(structure)
    callback = partial(session.data, source, bridge.replica())
    if not bridge.tracing():
        leaves = [_as_tensor(session, leaf) for leaf in leaves]
    places = [index for index, leaf in enumerate(leaves) if bridge.is_tensor(leaf)]
    tensors = [leaves[index] for index in places]
    if not tensors:
        return structure
    if not session.replaying:
        bridge.observe(callback, tensors)
        return structure
    for index, old, new in zip(places, tensors, bridge.exchange(callback, tensors)):
        if differentiable and is_float(old):  # the reference's value, this run's gradient
            new = new + (old - bridge.stop_gradient(old))
        if getattr(old, "_keras_mask", None) is not None:
            new._keras_mask = old._keras_mask
        leaves[index] = new
    return bridge.pack(structure, leaves)


def _as_tensor(session: Session, leaf: Any) -> Any:
    if not isinstance(leaf, np.ndarray) or leaf.dtype.kind not in "biuf":
        return leaf
    bridge = session.bridge
    return (bridge.tf or bridge.keras.ops).convert_to_tensor(leaf)


def seed(session: Session) -> None:
    """Python's and NumPy's generators give the same numbers in every version."""
    number = session.job["seed"]
    random.seed(number)
    np.random.seed(number)
    if session.bridge.tf:
        session.bridge.tf.random.set_seed(number)
    seeds, private = random.Random(number), np.random.RandomState(number)

    def default_rng(original: Any, /, seed: Any = None) -> Any:
        return original(seeds.getrandbits(32) if seed is None else seed)

    def randint(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Keras draws its own seeds here, a different number of them in each version."""
        return (original if called_by_script() else private.randint)(*args, **kwargs)

    wrap(np.random, "default_rng", default_rng)
    wrap(np.random, "randint", randint)


def install(session: Session) -> None:
    keras, tf = session.bridge.keras, session.bridge.tf

    def draw(source: str, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if context.quiet or not called_by_script() or not session.bridge.supported():
            return original(*args, **kwargs)
        # The gradient matters where a draw depends on a weight, as `normal(shape, mean)` may.
        return replay(session, source, quietly(original, *args, **kwargs), source == "random")

    def dropout(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not called_by_script():
            return original(*args, **kwargs)
        return args[0] if args else kwargs.get("x", kwargs.get("inputs"))

    modules = find(keras, "backend", "random")
    generators = subclasses(keras.initializers.Initializer)
    if tf:
        modules += find(tf, "random", "compat.v1.random", "compat.v2.random", "random.Generator")
        modules += find(tf, "nn", "compat.v1.nn", "compat.v2.nn", "keras.backend", "keras.random")
        generators += find(tf, "random_normal_initializer", "random_uniform_initializer")
        _install_datasets(tf, partial(draw, "dataset"))
    modules = list({id(module): module for module in modules}.values())
    wrap_any(modules, ["dropout"], dropout)
    wrap_any(modules, DRAWS, partial(draw, "random"))
    for cls in generators:
        if "__call__" in vars(cls) and cls.__name__ not in ("Constant", "Ones", "Zeros"):
            wrap(cls, "__call__", partial(draw, "random"))


def _trace_dataset_function(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The input pipeline is not observed, but a `for` over a dataset in a graph is a scan."""
    name = str(args[2] if len(args) > 2 else kwargs.get("transformation_name"))
    if name.endswith(("scan()", "reduce()")):
        return original(*args, **kwargs)
    return quietly(original, *args, **kwargs)


def _install_datasets(tf: Any, element: Any) -> None:
    # No seed gives the same order in every version, and a large buffer takes long to fill.
    wrap(tf.data.Dataset, "shuffle", lambda _, dataset, *args, **kwargs: dataset)
    modules = ("data.ops.dataset_ops", "data.ops.structured_function")
    for cls in loaded("StructuredFunctionWrapper", *modules):
        wrap(cls, "__init__", _trace_dataset_function)
    iterators = loaded("OwnedIterator", "data.ops.iterator_ops")
    iterators += loaded("DistributedIterator", "distribute.input_lib")
    wrap_any(iterators, ["__next__", "get_next"], element)
