"""The names and signatures of the rest of Keras, as far as precision depends on them."""

import re
from functools import cache

from precision_lint.frameworks.keras import signatures
from precision_lint.frameworks.keras.symbols import OTHER, Symbol
from precision_lint.interpreter.objects import Api
from precision_lint.interpreter.values import Const
from precision_lint.tensors.dtypes import FLOAT16_MAX, FLOAT32_MAX, FLOATS, INTEGERS
from precision_lint.tensors.tensor import DType

DTYPE_ALIASES = {"half": "float16", "float": "float32", "double": "float64"}
POLICY_NAMES = ("mixed_float16", "mixed_bfloat16", *FLOATS)
REMOVED_POLICY_NAME = re.compile(r"infer|infer_float32_vars|\w+_with_float32_vars")

LIMITS = {"tf.float32.max": FLOAT32_MAX, "tf.float32.min": -FLOAT32_MAX}
LIMITS |= {"tf.float16.max": FLOAT16_MAX, "tf.float16.min": -FLOAT16_MAX}
VERSION_NAMES = ("tf.__version__", "tf.version.VERSION", "tf.VERSION", "keras.__version__")

OPTIMIZERS = {
    name.lower(): name
    for name in (
        *("SGD", "RMSprop", "Adam", "AdamW", "Adadelta", "Adagrad", "Adamax", "Adafactor"),
        *("Nadam", "Ftrl", "Lion", "Lamb"),
    )
}
LEGACY_OPTIMIZERS = frozenset(
    {"Optimizer", "SGD", "RMSprop", "Adam", "Adadelta", "Adagrad", "Adamax", "Nadam", "Ftrl"}
)
"""The classes that TensorFlow 2.11 replaced, and kept as `optimizers.legacy`."""
LEGACY_OPTIMIZER_HOOKS = (
    *("_resource_apply_dense", "_resource_apply_sparse", "_create_slots", "_prepare_local"),
    *("_resource_apply_sparse_duplicate_indices", "_decayed_lr"),
)
"""Methods that only those classes call."""
HYPERPARAMETERS = frozenset(
    {"momentum", "beta_1", "beta_2", "epsilon", "rho", "nesterov", "amsgrad", "centered"}
    | {"clipnorm", "clipvalue", "global_clipnorm", "weight_decay", "use_ema", "ema_momentum"}
)
PASSED_ON_BY_KERAS2 = frozenset({"use_ema", "ema_momentum"})
NOT_PASSED_ON = frozenset({"_decayed_lr", "_get_hyper", "_set_hyper", "exclude_from_weight_decay"})
"""Methods of an optimizer that no wrapper has."""
WRAPPER_ONLY_ON_KERAS2 = frozenset(
    {"loss_scale", "lr", "_optimizer", "dynamic", "dynamic_counter"}
    | {"get_gradients", "get_slot", "get_weights", "set_weights"}
)
LOSS_SCALE_MEMBERS = {
    "_current_loss_scale": "loss_scale",
    "initial_loss_scale": "initial_scale",
    "increment_period": "dynamic_growth_steps",
}
"""Attributes of a wrapper's `LossScale` object, and those of the wrapper that replace them."""
AGGREGATION = {"experimental_aggregate_gradients": True, "skip_gradients_aggregation": False}
"""Arguments of `apply_gradients`, with the value that has it sum across replicas."""
KERAS2_COMPILE = ("optimizer", "loss", "metrics", "loss_weights", "weighted_metrics", "run_eagerly")
KERAS2_COMPILE_ONLY = (
    *("sample_weight_mode", "experimental_run_tf_function", "experimental_steps_per_execution"),
    *("target_tensors", "pss_evaluation_shards"),
)
WATCHED_ATTRIBUTES = (
    WRAPPER_ONLY_ON_KERAS2
    | HYPERPARAMETERS
    | NOT_PASSED_ON
    | {"should_cast_variables", "_compute_dtype"}
    | {"learning_rate", "autocast", "_autocast", "dtype_policy", "_dtype_policy", "_dtype"}
)
OPTIMIZER_METHODS = ("apply_gradients", "minimize", "get_scaled_loss", "get_unscaled_gradients")
MODEL_MEMBERS = frozenset(
    {"optimizer", "compile", "fit", "evaluate", "predict", "train_on_batch", "summary", "layers"}
    | {"save", "save_weights", "load_weights", "get_weights", "set_weights", "stop_training"}
    | {"weights", "trainable_weights", "trainable_variables", "metrics", "history", "name"}
)

MODELS = frozenset({"Model", "Sequential", "Functional"})
RESHAPING_LAYERS = frozenset(
    {"Reshape", "Flatten", "Permute", "Dropout", "Identity", "Concatenate", "concatenate"}
    | {f"{kind}{rank}D" for kind in ("UpSampling", "Cropping", "ZeroPadding") for rank in "123"}
)
"""Layers that hand their input's numbers on unchanged."""
INTEGER_LAYERS = frozenset(
    {"TextVectorization", "StringLookup", "IntegerLookup", "Hashing", "Discretization"}
)
REGRESSION_LOSSES = frozenset(
    {"mse", "mae", "mape", "msle", "huber", "logcosh"}
    | {f"mean{kind}error" for kind in ("squared", "absolute", "absolutepercentage")}
    | {"meansquaredlogarithmicerror"}
)

KERAS3_ONLY = re.compile(
    r"scale_loss|loss_scale_factor|\.ops\.|scale_gradients|build_and_scale|OptimizerFixed|^autocast$"
)
"""Code that fails, or silently does nothing, on Keras 2."""

_STAR_EXPORTS = re.compile(
    r"keras\.(layers\.(\w*[A-Z]\w*|concatenate|add)|(models\.)?(Model|Sequential|Input)"
    r"|ops\.(nn|numpy|image|linalg)|losses|activations|mixed_precision|utils|initializers"
    r"|layers|optimizers(\.[A-Z]\w*)?|models|backend|applications\.[A-Z]\w*)"
)


def is_regression_loss(name: str) -> bool:
    return name.rpartition(".")[2].replace("_", "").lower() in REGRESSION_LOSSES


def is_policy_name(name: str) -> bool:
    """Whether any Keras took this name. Keras 3 adds quantized ones: `int8_from_float32`."""
    other = re.fullmatch(r"_infer|string|complex\d*|q?u?int\d*|float8\w*|.+_from_.+", name)
    known = name in POLICY_NAMES or name in INTEGERS or name in DTYPE_ALIASES
    return known or bool(other or REMOVED_POLICY_NAME.fullmatch(name))


def is_exported(name: str, symbol: Symbol | None) -> bool:
    """Whether a star import of its module brings this name in."""
    if symbol is not None:
        return symbol.kind != OTHER
    return bool(_STAR_EXPORTS.fullmatch(name) or signatures.is_public(name))


def dtype_name(item: object) -> str | None:
    name = None
    if isinstance(item, DType):
        name = item.name
    elif isinstance(item, Const) and isinstance(item.value, str):
        name = "int64" if item.value == "int" else item.value  # as Keras 3 has it on TensorFlow
    elif isinstance(item, Api) and item.name.startswith(("tf.", "numpy.")):
        name = item.name.rpartition(".")[2]
    name = DTYPE_ALIASES.get(name or "", name)
    return name if name in FLOATS or name in INTEGERS else None


@cache
def compute_dtype(policy_name: str | None) -> str | None:
    dtype = (policy_name or "").removeprefix("mixed_").removesuffix("_with_float32_vars")
    dtype = DTYPE_ALIASES.get(dtype, dtype)
    return dtype if dtype in FLOATS or dtype in INTEGERS else None
