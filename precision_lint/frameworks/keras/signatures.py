"""TensorFlow's functions and Keras's operations, by what they do with dtypes.

A function is known by its last name, which `tf`, `keras.ops` and `keras.backend` mostly share.
"""

from __future__ import annotations

from functools import cache

Parameter = tuple[int, tuple[str, ...]]

_HOMES = frozenset(
    {"tf", "tf.math", "tf.nn", "tf.linalg", "tf.random", "tf.dtypes", "tf.experimental.numpy"}
    | {"keras.ops", "keras.ops.nn", "keras.ops.numpy", "keras.ops.linalg", "keras.random"}
    | {"keras.backend", "keras.activations", "keras.config"}
)


@cache
def short_name(name: str) -> str | None:
    home, _, last = name.rpartition(".")
    return last if home in _HOMES else None


CASTS = frozenset({"cast", "saturate_cast", "convert_to_tensor", "cast_to_floatx"})

CREATORS: dict[str, tuple[int | None, str]] = {
    **dict.fromkeys(("zeros", "ones"), (1, "float32")),
    **dict.fromkeys(("zeros_like", "ones_like"), (1, "like")),
    **dict.fromkeys(("normal", "uniform", "truncated_normal"), (3, "float32")),
    **dict.fromkeys(("random_normal", "random_uniform", "eye"), (3, "float32")),
    **dict.fromkeys(("stateless_normal", "stateless_uniform"), (4, "float32")),
    "one_hot": (5, "float32"),
    "constant": (1, "value"),
    "fill": (None, "value"),
    "full": (2, "value"),
    "range": (3, "value"),
    "arange": (3, "value"),
    "linspace": (None, "value"),
}
"""The position of `dtype`, and what decides the dtype when that is left out."""
KERAS_DTYPE_POSITIONS = {"one_hot": 3, "eye": None}
CONTENTS: dict[str, tuple[Parameter, ...]] = {
    "constant": ((0, ("value",)),),
    "fill": ((1, ("value",)),),
    "full": ((1, ("fill_value",)),),
    **dict.fromkeys(
        ("range", "arange", "linspace"),
        ((0, ("start",)), (1, ("limit", "stop")), (2, ("delta", "step"))),
    ),
}

_PAIR: tuple[Parameter, ...] = ((0, ("x", "a", "x1", "value")), (1, ("y", "b", "x2", "bias")))
ALIASES = {
    **dict.fromkeys(("truediv", "true_divide", "divide_no_nan", "realdiv"), "divide"),
    **dict.fromkeys(("dot", "batch_dot", "tensordot", "einsum", "matvec"), "matmul"),
    **dict.fromkeys(("clip_by_value", "clip"), "clip"),
    "scalar_mul": "multiply",
    "power": "pow",
    "bias_add": "add",
    "switch": "where",
}
COMBINING: dict[str, tuple[Parameter, ...]] = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "maximum", "minimum"), _PAIR),
    **dict.fromkeys(("pow", "matmul", "squared_difference", *ALIASES), _PAIR),
    **dict.fromkeys(("where", "switch", "einsum"), ((1, ("x", "x1")), (2, ("y", "x2")))),
    **dict.fromkeys(
        ("clip_by_value", "clip"),
        (
            (0, ("t", "x")),
            (1, ("clip_value_min", "min_value", "x_min")),
            (2, ("clip_value_max", "max_value", "x_max")),
        ),
    ),
}
JOINING = frozenset({"concat", "concatenate", "stack", "add_n"})

FIRST_NAMES = ("x", "input", "input_tensor", "tensor", "logits", "features", "a", "value", "params")
SPLITTING = frozenset({"split", "unstack", "moments"})
KEEPING = frozenset(
    {"identity", "reshape", "squeeze", "expand_dims", "transpose", "stop_gradient", "tile"}
    | {"gather", "gather_nd", "take", "slice", "broadcast_to", "repeat", "reverse", "roll", "pad"}
    | {"permute_dimensions", "flatten", "batch_flatten", "ensure_shape", "dropout", "swapaxes"}
    | {"split", "unstack", "boolean_mask", "moveaxis", "flip", "take_along_axis"}
)
"""The result holds the same numbers as the first argument."""
SUMS = frozenset({"reduce_sum", "sum", "l2_loss"})
SQUARE_SUMS = frozenset(
    {"reduce_variance", "reduce_std", "var", "std", "norm", "reduce_euclidean_norm"}
    | {"l2_normalize"}
)
UPCASTING = frozenset({"keras.ops.var", "keras.ops.numpy.var"})
"""These accumulate in float32 by themselves, as `tf.nn.moments` does."""
AXIS_POSITIONS = {"norm": 2}
L2_EPSILON = 1e-12
RANGE_SENSITIVE = SUMS | SQUARE_SUMS
MAPPING = RANGE_SENSITIVE | frozenset(
    {
        "moments",
        "reduce_mean",
        "mean",
        "reduce_max",
        "max",
        "reduce_min",
        "min",
        "reduce_prod",
        "prod",
    }
    | {"square", "sqrt", "rsqrt", "exp", "log", "log1p", "abs", "absolute", "negative", "sign"}
    | {"sin", "cos", "tanh", "sigmoid", "softmax", "log_softmax", "softplus", "erf", "reciprocal"}
    | {"relu", "relu6", "gelu", "elu", "selu", "swish", "silu", "leaky_relu", "floor", "ceil"}
    | {"round", "cumsum", "band_part", "conv1d", "conv2d", "conv3d", "conv", "avg_pool", "max_pool"}
    | {"reduce_logsumexp", "logsumexp", "depth_to_space", "space_to_depth", "tril", "triu"}
)
NO_DATA = frozenset(
    {"shape", "size", "rank", "is_finite", "is_nan", "is_inf", "int_shape", "print"}
)
