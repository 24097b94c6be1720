"""Gives both sides the same data: batches and the script's random tensors, and no dropout."""

from __future__ import annotations

import sys
from typing import Any

from ..patching import context, quietly, wrap
from ..session import Session
from .bridge import PyTorchBridge
from .functions import Functions

_DRAWS = (
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like"),
    *("bernoulli", "multinomial", "normal", "poisson", "bernoulli_", "normal_", "uniform_"),
)
_RARER_DRAWS = ("random_", "binomial", "_standard_gamma", "_sample_dirichlet", "cauchy_")
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")


def replay(session: Session, bridge: PyTorchBridge, source: str, tensors: list[Any]) -> None:
    """Record these tensors, or give them the reference's values."""
    arrays = list(map(bridge.to_numpy, tensors))
    stored = session.data(source, 0, arrays) if arrays else []
    for tensor, ours, theirs in zip(tensors, arrays, stored):
        expanded = 0 in tensor.stride()  # so it cannot be written to
        if theirs is not ours and not expanded and (theirs != ours).any():
            bridge.assign(tensor, theirs)


def install(session: Session, functions: Functions) -> None:
    bridge = functions.bridge

    def draw(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if context.quiet or not functions.called_by_project():
            return other_draw(original, *args, **kwargs)
        result = original(*args, **kwargs)
        replay(session, bridge, "random", bridge.tensors(result))
        return result

    def other_draw(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Until a module has been called, what a library draws is initial weights.

        These are counted apart, so that a trace without them is still replayed in step.
        """
        result = original(*args, **kwargs)
        if session.trace["layers"] and not (context.quiet or context.recording):
            replay(session, bridge, "random-other", bridge.tensors(result))
        return result

    def attention(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 4:
            return original(*args[:4], 0.0, *args[5:], **kwargs)
        return original(*args, **{**kwargs, "dropout_p": 0.0})

    def make_loader(original: Any, loader: Any, /, *args: Any, **kwargs: Any) -> None:
        """A worker would be a fork of the recorder."""
        original(loader, *args, **kwargs)
        vars(loader).update(num_workers=0, timeout=0, pin_memory=False, persistent_workers=False)

    def batch(original: Any, iterator: Any) -> Any:
        result = quietly(original, iterator)
        if not context.quiet:
            replay(session, bridge, "dataset", bridge.tensors(result))
        return result

    functions.hook(_DRAWS, draw)
    functions.hook(_RARER_DRAWS, other_draw)
    wrap(functions.torch.Tensor, "exponential_", other_draw)  # No hook sees into `gumbel_softmax`.
    functions.hook(_DROPOUTS, lambda _, /, input, *args, **kwargs: input)
    functions.hook(["scaled_dot_product_attention"], attention)
    loaders = sys.modules["torch.utils.data.dataloader"]
    wrap(loaders.DataLoader, "__init__", make_loader)
    wrap(loaders._BaseDataLoaderIter, "__next__", batch)
