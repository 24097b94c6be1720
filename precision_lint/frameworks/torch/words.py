"""The words by which PyTorch code that handles precision is told from the rest."""

from collections.abc import Sequence

from precision_lint.frameworks.guesses import ACTIVATIONS, MORE_ACTIVATIONS
from precision_lint.frameworks.torch import libraries, symbols
from precision_lint.interpreter.semantics import Vocabulary

_SETTERS = frozenset({"autocast", "GradScaler", "ShardedGradScaler", "opt_level"})
_TRAINERS = frozenset(
    {"Accelerator()", "Fabric()", "FullyShardedDataParallel", "fully_shard()"}
    | {f"{name}()" for name in libraries.TRAINING_ARGUMENTS}
)
_OTHERS = frozenset(
    {"=amp", "unscale_", "scale_loss", "GradScaler?", "amp?"}
    | {name.rpartition(".")[2] for name in symbols.DEPRECATED}
)
_CASTS = frozenset({"half()", "=half", "float16", "bfloat16"})
_STEPS = frozenset({"backward", "step", "zero_grad", "clip_grad_norm_", "clip_grad_value_"})
_PARTS = """
    Sequential ModuleList ModuleDict Parameter ParameterList register_buffer register_parameter
    add_module Linear Embedding Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d LSTM GRU
    MultiheadAttention LayerNorm GroupNorm BatchNorm1d BatchNorm2d BatchNorm3d Softmax Sigmoid
    Identity ReLU GELU BCELoss
"""


def _main_modes(modes: Sequence[str]) -> list[str]:
    """Beside autocast on CUDA, that on a CPU is a fallback for machines without a GPU.

    A cast is then most often for serving or export, which run only a part of the code.
    """
    on_cuda = [mode for mode in modes if mode.startswith("cuda")]
    return on_cuda or list(modes)


VOCABULARY = Vocabulary(
    name="torch",
    packages=frozenset({"torch", "apex"}),
    usual_names=frozenset({"torch"}),
    words=_SETTERS | _TRAINERS | _OTHERS,
    casts=_CASTS,
    modes=_CASTS | {"autocast", "precision", "mixed_precision", *libraries.FLAGS},
    builders=_STEPS | {"nn", "grad", "state_dict", "scaler"},
    steps=_STEPS - {"step"},
    layers=frozenset({"Module()", "Sequential()", "Linear()", "Conv2d()", "optim"}),
    parts=frozenset(f"{name}()" for name in _PARTS.split()),
    setters=_SETTERS,
    implied=(("autocast", "backward"), ("GradScaler", "backward")),
    bases=frozenset({"Module()", "LightningModule()", "PreTrainedModel()", "ModelMixin()"}),
    hooks=("forward", "training_step", "validation_step", "test_step", "predict_step"),
    activations=ACTIVATIONS,
    assumed_activations=MORE_ACTIVATIONS,
    sources=frozenset({"randn", "arange"}),
    identify=symbols.spelling,
    main_modes=_main_modes,
)
