"""The frameworks. Nothing else outside their own folders knows which there are."""

from collections.abc import Collection
from pathlib import Path

from precision_lint.frameworks.base import Framework
from precision_lint.frameworks.keras import Keras
from precision_lint.frameworks.torch import Torch
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace.workspace import Workspace

REGISTERED: dict[str, Framework] = {}
UNREAD = {
    **dict.fromkeys(("jax", "flax", "haiku"), "JAX"),
    **dict.fromkeys(("lightning", "pytorch_lightning"), "Lightning"),
    **dict.fromkeys(("TrainingArguments()", "Seq2SeqTrainingArguments()"), "transformers' Trainer"),
    "Accelerator()": "Accelerate",
    "deepspeed": "DeepSpeed",
    "FullyShardedDataParallel()": "FSDP",
    "fully_shard()": "FSDP",
}
"""Words that show that something else may set the precision, perhaps out of sight."""


def register(framework: Framework) -> None:
    REGISTERED[framework.name] = framework


def of(facts: Facts) -> Framework:
    return REGISTERED[facts.framework]


def packages() -> frozenset[str]:
    return frozenset().union(*(each.vocabulary.packages for each in REGISTERED.values()))


def detect(workspace: Workspace, *choices: Collection[Path]) -> Framework:
    """The framework that the first set of files to name any is written for."""
    for paths in choices:
        evidence = {each: each.evidence(workspace, paths) for each in REGISTERED.values()}
        if any(evidence.values()):
            return max(evidence, key=evidence.__getitem__)
    return REGISTERED["keras"]


register(Keras())
register(Torch())
