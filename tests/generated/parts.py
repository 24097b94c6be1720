"""The parts of a program, and which of their options can go together."""

from __future__ import annotations

import random
from types import SimpleNamespace

# Each option has a weight, so that ordinary code is the most frequent.
OPTIONS: dict[str, dict[str, int]] = {
    "layout": {"one_file": 6, "from_imports": 2, "module_imports": 1, "package": 1},
    "entry": {"script": 1, "main": 1},
    "spelling": {
        "full": 6, "experimental_as": 6, "mixed_precision": 2, "keras": 2, "names": 2,
        "renamed": 1, "import_as": 1, "assigned": 1, "compat_v2": 1, "re_exported": 1,
    },
    "scale_spelling": {"mixed_precision": 4, "train": 2, "compat_v1": 1, "imported": 1},
    "training": {
        "fit": 7, "train_on_batch": 2, "train_step": 4, "eager_loop": 3, "function_loop": 4,
        "trainer_class": 2, "traced_apart": 1, "accumulation": 2,
    },
    "compile": {"keywords": 6, "positional": 2, "helper": 2, "partial": 1, "kwargs": 1},
    "home": {
        "top_level": 6, "inline": 3, "function": 3, "module": 2, "on_import": 1, "class": 1,
        "decorator": 1, "context_manager": 1, "flag_on": 3, "flag_off": 1,
    },
    "order": {"policy_first": 14, "model_first": 1, "cleared_between": 1},
    "dtype": {"mixed_float16": 12, "float32": 1, "mixed_bfloat16": 1},
    "scale": {
        "default": 4, "dynamic": 4, "number": 5, "none": 2, "fixed_object": 2, "dynamic_object": 3,
    },
    "holder": {"policy": 7, "wrapper": 4, "both": 1, "policy_to_wrapper": 1},
    "travel": {
        "literal": 7, "constant": 2, "dict": 2, "dataclass": 1, "argparse_default": 1,
        "argparse_given": 1, "json": 1, "argument": 2, "attribute": 1,
    },
    "passing": {"keyword": 3, "position": 1},
    "setting": {"variable": 3, "nested": 2, "name": 3},
    "guard": {"none": 7, "isinstance": 2, "flag": 2, "hasattr": 1},
    "step": {
        "plain": 8, "clip_norm": 2, "clip_value": 1, "log": 2, "filter": 1, "nested": 1,
        "minimize": 1, "never_scales": 1,
    },
    "overflow": {"no": 2, "yes": 1},
    "algorithm": {"sgd": 4, "momentum": 3, "adam": 2},
    "optimizer": {
        "instance": 8, "string": 2, "factory": 3, "property": 1, "partial": 1, "getattr": 1,
        "table": 1,
    },
    "rate": {"learning_rate": 5, "position": 2, "lr": 2},
    "model": {"sequential": 4, "functional": 3, "subclass": 2},
    "builder": {"inline": 3, "function": 3, "module": 2},
    "first_layer": {"dense": 4, "embedding": 1},
    "second": {
        "none": 22, "predicts": 1, "trains": 1, "after_clearing": 1, "in_float32": 1, "folds": 1,
    },
    "reads": {"nothing": 12, "scale": 3, "scale_each_step": 2, "policy": 1, "layer_policy": 1},
}  # fmt: skip

COMPILED = ("fit", "train_on_batch", "train_step")


class Parts(SimpleNamespace):
    """One option of each part, or None where the part does not apply."""

    def __str__(self) -> str:
        return " ".join(f"{part}={option}" for part, option in vars(self).items() if option)

    @property
    def compiled(self) -> bool:
        return self.training in COMPILED

    @property
    def flagged(self) -> bool:
        return self.home in ("flag_on", "flag_off")

    @property
    def explicit(self) -> bool:
        """Whether the program itself wraps its optimizer."""
        return self.holder != "policy"

    @property
    def policy_scales(self) -> bool:
        return self.dtype == "mixed_float16" if self.scale == "default" else self.scale != "none"

    @property
    def wrapped(self) -> bool:
        """Whether the optimizer that trains is a wrapper, given that any flag is on."""
        by_compile = self.compiled and self.policy_scales and self.order != "model_first"
        return self.explicit or by_compile


def _allowed(part: str, option: str, p: Parts) -> bool:
    """Whether an option makes a correct program with the parts that come before it."""
    match part, option:
        case "compile", _:
            return p.compiled
        case "order", "model_first":
            return p.home not in ("top_level", "on_import", "context_manager")
        case "scale", "default":  # A loop takes it from the policy, which a block has put back.
            return p.compiled or p.home != "context_manager"
        case "holder", "policy":  # Only `compile` uses the scale of a policy.
            return p.compiled or not p.policy_scales
        case "holder", "wrapper" | "both":
            return p.scale not in ("default", "none")
        case "holder", "policy_to_wrapper":
            return p.policy_scales and p.home != "context_manager"
        case "travel" | "passing", _:
            return p.scale != "default"
        case "setting", "name":
            # With a mere name `compile` makes a wrapper that is not of the experimental class.
            return p.holder == "wrapper" or (p.scale == "default" and not p.explicit)
        case "guard" | "step", _ if p.training in ("fit", "train_on_batch"):
            return False
        case "guard", "none":
            return not (p.flagged and p.wrapped)
        case "guard", "flag":
            return p.wrapped
        case "guard", "isinstance":
            return p.explicit or p.setting != "name"
        case "step", "minimize":
            whole = p.training not in ("traced_apart", "accumulation")
            return whole and p.wrapped and p.guard == "none"
        case "step", "never_scales":
            return p.training == "train_step" and p.guard == "none"
        case "algorithm", "adam":  # Versions of Keras count a skipped step differently.
            return p.overflow == "no"
        case "optimizer", "string":
            return p.algorithm != "momentum"
        case "rate", _:
            return p.optimizer != "string"
        case "second", "folds":  # A `tf.function` may create variables only in its first trace.
            return p.training != "traced_apart"
        case "reads", "scale" | "scale_each_step":
            return p.wrapped
    return True


def draw(seed: int) -> Parts:
    parts = Parts()
    for part, options in OPTIONS.items():
        allowed = {name: weight for name, weight in options.items() if _allowed(part, name, parts)}
        # A generator for each part, so that a new part or option leaves the others as they were.
        chance = random.Random(f"{seed} {part}")
        chosen = chance.choices([*allowed], [*allowed.values()])[0] if allowed else None
        setattr(parts, part, chosen)
    return parts
