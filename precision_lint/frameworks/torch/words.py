"""What can be told of PyTorch code from its text: its telling words, and the modes that it sets.

A region or a cast inside a module's own `forward` concerns only that module, and is no mode.
"""

import ast
from collections.abc import Iterator, Sequence

from precision_lint.frameworks.guesses import ACTIVATIONS
from precision_lint.frameworks.torch import guesses, symbols
from precision_lint.frameworks.torch.objects import cast_name
from precision_lint.interpreter.semantics import Vocabulary
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.training.events import autocast_name
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

_SETTERS = frozenset({"autocast", "GradScaler", "ShardedGradScaler", "opt_level"})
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
    """Beside autocast on CUDA, that on a CPU is a fallback for machines without a GPU."""
    has_cuda = any(mode.startswith("cuda") for mode in modes)
    return [mode for mode in modes if not (has_cuda and mode.startswith("cpu"))]


VOCABULARY = Vocabulary(
    name="torch",
    packages=frozenset({"torch", "apex"}),
    usual_names=frozenset({"torch"}),
    words=_SETTERS | _OTHERS,
    casts=_CASTS,
    modes=_CASTS | {"autocast"},
    builders=_STEPS | {"nn", "grad", "state_dict", "scaler"},
    steps=_STEPS - {"step"},
    layers=frozenset({"Module()", "Sequential()", "Linear()", "Conv2d()", "optim"}),
    parts=frozenset(f"{name}()" for name in _PARTS.split()),
    setters=_SETTERS,
    implied=(("autocast", "backward"), ("GradScaler", "backward")),
    bases=frozenset({"Module()", "LightningModule()", "PreTrainedModel()"}),
    hooks=("forward", "training_step", "validation_step", "test_step", "predict_step"),
    activations=ACTIVATIONS,
    identify=symbols.spelling,
    main_modes=_main_modes,
)


_SPELLINGS = {"float16": {"float16", "half", "fp16"}, "bfloat16": {"bfloat16", "bf16"}}


def modes_in(module: Module) -> Iterator[PolicyRef]:
    for call in syntax.calls_in(module.tree):
        name = syntax.called_name(call)
        if name == "partial" and syntax.dotted(syntax.argument(call, 0))[-1:] == ("autocast",):
            name = "autocast"
        holder = syntax.dotted(call.func)[-2:-1]
        if syntax.called_name(call) == "autocast" and holder not in ((), ("torch",), ("amp",)):
            continue  # That of a trainer, whose dtype is not read.
        if name in ("autocast", "half", "bfloat16", "to") and _counts(site := module.sites[call]):
            names = _regions(site, call) if name == "autocast" else _casts(call)
            yield from (PolicyRef(each, site, project_wide=True) for each in names)


def _counts(site: Site) -> bool:
    around = [site.node, *site.ancestors()]
    methods = (n for cls in around if isinstance(cls, ast.ClassDef) for n in cls.body)
    in_layer = any(syntax.defined_name(method) == "forward" for method in methods)
    is_trainer = syntax.defined_name(site.scope).endswith("_step")
    return (is_trainer or not in_layer) and not syntax.is_switched_off(site.module.tree, around)


def _dtypes(words: set[str]) -> list[str]:
    return [dtype for dtype, spellings in _SPELLINGS.items() if spellings & words]


def _regions(site: Site, call: ast.Call) -> list[str]:
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if getattr(keywords.get("enabled") or syntax.argument(call, 0), "value", True) is False:
        return []
    words = syntax.words(call)
    device = "cpu" if "cpu" in words and "cuda" not in words else "cuda"
    dtypes = _dtypes(words)
    if not dtypes and "dtype" in keywords:  # It is chosen somewhere in this module.
        is_fixed = "float32" in words
        dtypes = [] if is_fixed else _dtypes(syntax.words(site.module.tree)) or ["float16"]
    elif not dtypes:
        dtypes = [symbols.DEFAULT_DTYPES[device]]
    return [autocast_name(device, dtype) for dtype in dtypes]


def _casts(call: ast.Call) -> list[str]:
    assert isinstance(call.func, ast.Attribute | ast.Name)
    receiver = getattr(call.func, "value", None)
    while isinstance(receiver, ast.Call) and isinstance(receiver.func, ast.Attribute):
        if receiver.func.attr not in ("cuda", "cpu", "to", "eval", "train"):
            break
        receiver = receiver.func.value
    made = syntax.called_name(receiver) or ""
    name = made or "".join(syntax.dotted(receiver)[-1:])
    if not (guesses.MODEL.fits(name) or (made[:1].isupper() and not made.endswith("Tensor"))):
        return []
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    words = {syntax.called_name(call) or "", *syntax.words(*given)}
    return [cast_name(dtype) for dtype in _dtypes(words)]
