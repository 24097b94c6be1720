"""Gives the CPU's autocast the casts that only CUDA's has.

The dispatcher tells which operations those are, but not what is done to their operands. Most are
lifted to float32. The others are listed here, as `ATen/autocast_mode.h` has them.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

LOWERED = frozenset(
    {
        "_convolution",
        "_scaled_dot_product_flash_attention",
        "_thnn_fused_gru_cell",
        "_thnn_fused_lstm_cell",
        "addmv",
        "addr",
        "chain_matmul",
        "convolution",
        "cudnn_convolution",
        "cudnn_convolution_transpose",
        "einsum",
        "gru_cell",
        "linalg_multi_dot",
        "linalg_vecdot",
        "lstm_cell",
        "mv",
        "rnn_relu_cell",
        "rnn_tanh_cell",
    }
)
"""These run in the region's dtype."""
PROMOTED = frozenset(
    {
        "addcdiv",
        "addcmul",
        "atan2",
        "bilinear",
        "cross",
        "dot",
        "index_put",
        "scatter_add",
        "tensordot",
        "vdot",
    }
)
"""These run in the widest dtype among their operands."""
_POOLS = ("max_pool3d", "adaptive_max_pool3d", "fractional_max_pool2d", "fractional_max_pool3d")
KEPT = (
    *("pad", "avg_pool3d", "adaptive_avg_pool3d", "max_unpool2d", "max_unpool3d"),
    *(pool + indices for pool in _POOLS for indices in ("", "_with_indices")),
)
"""The functions that only the CPU's autocast lifts. On CUDA they give the dtype of their input."""
RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
"""cuDNN runs these in float16, whatever the region's dtype."""


def install(torch: Any, as_cuda: Callable[[], bool]) -> Any:
    """Return the library of kernels, which last for as long as it does."""
    library = torch.library.Library("aten", "IMPL")
    key = torch._C.DispatchKey.AutocastCPU

    def kernel(op: Any, name: str, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            if not as_cuda():  # Autocast stays on, for the operations that this one is made of.
                return op.redispatch(keys.remove(key), *args, **kwargs)
            with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key)):
                dtype = _dtype(torch, name, [*args, *kwargs.values()])
                return op(*(cast(torch, args, dtype) if dtype else args), **kwargs)

    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    for qualified in set(registered("AutocastCUDA")) - set(registered("AutocastCPU")):
        namespace, _, rest = qualified.partition("::")
        name, _, overload = rest.partition(".")
        if namespace == "aten":
            op = getattr(getattr(torch.ops.aten, name), overload or "default")
            library.impl(op, partial(kernel, op, name), "AutocastCPU", with_keyset=True)
    return library


def _dtype(torch: Any, name: str, arguments: list[Any]) -> Any:
    """What the operands are cast to, or None if they are left alone."""
    if name in LOWERED:
        return torch.get_autocast_dtype("cpu")
    if name in PROMOTED:
        dtypes = {each.dtype for each in arguments if isinstance(each, torch.Tensor)}
        return torch.float32 if torch.float32 in dtypes else None
    return None if any(isinstance(each, torch.dtype) for each in arguments) else torch.float32


def cast(torch: Any, value: Any, dtype: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [cast(torch, each, dtype) for each in value]
    floating = isinstance(value, torch.Tensor) and value.is_floating_point()
    return value.to(dtype) if floating and value.dtype != torch.float64 else value
