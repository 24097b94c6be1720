"""The frameworks that plug into the interpreter. Each is imported when code first needs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import TYPE_CHECKING

from precision_lint.frameworks.keras import words as keras
from precision_lint.frameworks.torch import words as torch

if TYPE_CHECKING:
    from precision_lint.interpreter.framework import Framework
    from precision_lint.interpreter.machine import Machine
    from precision_lint.tensors.dtypes import InForce
    from precision_lint.workspace.modules import Module

VOCABULARIES = {each.name: each for each in (keras.VOCABULARY, torch.VOCABULARY)}
PACKAGES = frozenset().union(*(each.packages for each in VOCABULARIES.values()))
UNREAD = {
    **dict.fromkeys(("jax", "flax", "haiku"), "JAX"),
    **dict.fromkeys(("lightning", "pytorch_lightning"), "Lightning"),
    **dict.fromkeys(("TrainingArguments()", "Seq2SeqTrainingArguments()"), "transformers' Trainer"),
    "Accelerator()": "Accelerate",
    "deepspeed": "DeepSpeed",
    "FullyShardedDataParallel()": "FSDP",
    "fully_shard()": "FSDP",
}
"""Words that show that something else sets the precision, which the analysis does not read."""


def plugin(name: str) -> Callable[[Machine], Framework]:
    found: Callable[[Machine], Framework] = getattr(
        import_module(f"precision_lint.frameworks.{name}.plugin"), name.title()
    )
    return found


def modes_in(name: str, module: Module) -> Iterable[InForce]:
    """The modes that a module may set for whole models."""
    found: Iterable[InForce] = import_module(f"precision_lint.frameworks.{name}.modes").in_module(
        module
    )
    return found
