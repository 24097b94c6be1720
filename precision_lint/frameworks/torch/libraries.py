"""How the libraries that train PyTorch models are told a precision, and what they make of it.

`tests/pytorch/test_torch_libraries.py` checks these tables against the libraries themselves.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Precision(NamedTuple):
    """A `mixed` one is autocast over float32 weights. Any other casts the weights."""

    dtype: str
    mixed: bool = True


class Library(NamedTuple):
    """One of its `classes` is made with a `keyword` that has one of the `values`.

    Under mixed float16 the library owns a scaler. The methods that `prepare` a model put its
    `forward` under autocast, and those that `unscale` do so before they look at the gradients.
    """

    title: str
    packages: tuple[str, ...]
    classes: tuple[str, ...]
    keyword: str
    values: Mapping[object, Precision]
    prepare: tuple[str, ...] = ()
    unscale: tuple[str, ...] = ()


FLAGS = {"fp16": Precision("float16"), "bf16": Precision("bfloat16")}
"""Accelerate's values, transformers' keywords, and the sections of DeepSpeed's config."""

ACCELERATE = Library(
    "Accelerate",
    ("accelerate",),
    ("Accelerator",),
    "mixed_precision",
    dict(FLAGS.items()),
    ("prepare", "prepare_model"),
    ("clip_grad_norm_", "clip_grad_value_", "unscale_gradients"),
)
LIGHTNING = Library(
    "Lightning",
    ("lightning", "pytorch_lightning", "lightning_fabric"),
    ("Trainer", "Fabric"),
    "precision",
    {
        **dict.fromkeys((16, "16", "16-mixed"), Precision("float16")),
        **dict.fromkeys(("bf16", "bf16-mixed"), Precision("bfloat16")),
        "16-true": Precision("float16", mixed=False),
        "bf16-true": Precision("bfloat16", mixed=False),
    },
    ("setup", "setup_module"),
    ("clip_gradients",),
)
BY_CLASS = {name: each for each in (ACCELERATE, LIGHTNING) for name in each.classes}

TRAINING_ARGUMENTS = ("TrainingArguments", "Seq2SeqTrainingArguments")
"""transformers' classes that take the `FLAGS`."""

SHARDING_POLICIES = ("MixedPrecision", "MixedPrecisionPolicy")
"""FSDP computes with copies of the weights in their `param_dtype`, and adds no scaler."""

MODEL_PACKAGES = ("transformers", "diffusers", "peft", "timm", "open_clip", "trl")
LOADER_KEYWORDS = "torch_dtype", "dtype"
"""`from_pretrained` gives a model's weights this dtype."""
