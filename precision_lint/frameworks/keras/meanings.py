"""What functions compute, which probing their dtypes cannot show.

A function is known here by its last name, which `tf`, `keras.ops` and NumPy mostly share.
"""

ALIASES = {
    **dict.fromkeys(("truediv", "true_divide", "divide_no_nan", "realdiv"), "divide"),
    **dict.fromkeys(("dot", "batch_dot", "tensordot", "einsum", "matvec"), "matmul"),
    **dict.fromkeys(("concatenate", "stack", "add_n", "hstack", "vstack"), "concat"),
    **dict.fromkeys(("scalar_mul", "multiply_no_nan"), "multiply"),
    **dict.fromkeys(("less", "less_equal", "greater", "greater_equal"), "compare"),
    "not_equal": "equal",
    "clip_by_value": "clip",
    "power": "pow",
    "bias_add": "add",
    "switch": "where",
    "reduce_sum": "sum",
    "reduce_mean": "mean",
    "absolute": "abs",
    "range": "arange",
}

CASTS = frozenset({"cast", "saturate_cast", "cast_to_floatx"})
CONVERSIONS = frozenset({"convert_to_tensor", "constant", "array", "fill", "full"})
"""These make a tensor of the numbers that they are given."""
KEEPING = frozenset(
    {"identity", "reshape", "squeeze", "expand_dims", "transpose", "stop_gradient", "tile"}
    | {"gather", "gather_nd", "take", "slice", "broadcast_to", "repeat", "reverse", "roll", "pad"}
    | {"permute_dimensions", "flatten", "batch_flatten", "ensure_shape", "dropout", "swapaxes"}
    | {"split", "unstack", "boolean_mask", "moveaxis", "flip", "take_along_axis", "strided_slice"}
    | {"band_part", "tril", "triu", "copy", "linear"}
)
"""The result holds the same numbers as the first argument."""
WIDE_REDUCTIONS = frozenset(
    {"sum", "l2_loss", "reduce_variance", "reduce_std", "var", "std", "norm"}
    | {"reduce_euclidean_norm", "l2_normalize"}
)
UPCASTING = frozenset({"keras.ops.var", "keras.ops.numpy.var"})
"""These accumulate in float32 by themselves, as `tf.nn.moments` does."""
L2_EPSILON = 1e-12
DTYPE_PARAMETERS = ("dtype", "output_type", "out_type", "type")
NO_HALF_ARRAYS = ("scipy.ndimage.", "scipy.signal.medfilt", "numpy.linalg.", "cv2.")
"""These raise on an array in half precision, all but the `HALF_ARRAYS_PASS`."""
HALF_ARRAYS_PASS = frozenset(
    {"numpy.linalg.norm", "numpy.linalg.multi_dot", "numpy.linalg.matrix_power", "cv2.flip"}
    | {"cv2.transpose", "cv2.rotate", "cv2.split", "cv2.merge", "cv2.hconcat", "cv2.vconcat"}
)
