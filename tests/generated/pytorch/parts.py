"""The parts of a PyTorch program, and which of their options can go together."""

from __future__ import annotations

import random
from types import SimpleNamespace

# Each option has a weight, so that ordinary code is the most frequent. The CPU and the helpers
# are more frequent than in real projects, because they are what can be seen to run here.
OPTIONS: dict[str, dict[str, int]] = {
    "device": {"cuda": 1, "cpu": 1},
    "layout": {"one_file": 5, "two_files": 3, "three_files": 2},
    "imports": {"names": 3, "modules": 1},
    "spelling": {
        "dotted": 36, "names": 28, "from_parent": 10, "import_as": 6, "torch_as": 2, "renamed": 2,
        "submodules": 3, "in_function": 4, "compat": 4, "assigned": 2, "guarded": 2, "star": 1,
    },
    "flag": {
        "none": 5, "constant": 3, "argparse": 3, "argparse_passed": 4, "config": 3, "environment": 2
    },
    "switch": {"on": 4, "off": 1},
    "owner": {"script": 4, "global": 2, "local": 4, "attribute": 4, "parameter": 4},
    "scaler": {"plain": 24, "optional": 6, "wrapper": 3, "subclass": 1, "none": 6},
    "settings": {
        "default": 10, "init_scale": 3, "keywords": 3, "position": 2, "positions": 1, "unpacked": 1,
    },
    "binding": {
        "direct": 50, "with_others": 3, "branches": 6, "on_forward": 6, "on_function": 2,
        "class_or_null": 5, "region_or_null": 5, "variable": 2, "by_device": 1, "partial": 3,
        "lambda": 1, "factory": 4, "context_manager": 2, "exit_stack": 1, "subclass": 1,
        "modern": 8,
    },
    "dtype": {"default": 10, "float16": 3, "bfloat16": 3, "named": 2},
    "passing": {"keywords": 15, "positions": 4, "unpacked": 1},
    "cache": {"default": 18, "off": 1, "on": 1},
    "nested": {
        "none": 26, "off": 6, "off_position": 1, "off_decorator": 2, "default": 1, "other_dtype": 1,
        "on_again": 1, "modern": 1, "modern_in_off": 1,
    },
    "function": {"none": 26, "bare": 2, "cast_inputs": 2},
    "getter": {"none": 26, "dtype": 3, "enabled": 1, "restores": 1, "setter": 1},
    "optimizers": {"sgd": 5, "adam": 4, "two": 2},
    "accumulation": {"no": 4, "yes": 1},
    "clipping": {"none": 10, "norm": 6, "value": 1, "helper": 2, "still_scaled": 1},
    "update": {
        "after_step": 30, "in_helper": 3, "skips_scheduler": 3, "floor": 1, "unscales_again": 1,
        "never": 1,
    },
    "trial_step": {"no": 24, "yes": 1},
    "checkpoint": {"none": 12, "saves": 4, "resumes": 3, "by_type": 1},
    "evaluation": {"none": 5, "float32": 2, "region": 2, "decorated": 1},
    "helper": {
        "none": 18, "spectrum": 2, "determinant": 1, "inverse": 1, "singular_values": 1,
        "median": 1, "to_numpy": 2, "masked_write": 2, "projection": 2, "index_add": 1,
    },
    "source": {"region": 3, "cast": 1},
    "half_caller": {"casts": 4, "retries": 2, "skips": 2, "not_run": 3, "checks": 1},
    "other_callers": {"none": 2, "float32": 4, "float64": 2, "complex": 1, "all": 2},
}  # fmt: skip

# These give the region's arguments outside any function.
_AT_TOP_LEVEL = ("on_forward", "on_function", "factory", "context_manager", "subclass")


class Parts(SimpleNamespace):
    """One option of each part, or None where the part does not apply."""

    def __str__(self) -> str:
        return " ".join(f"{part}={option}" for part, option in vars(self).items() if option)


def _allowed(part: str, option: str, p: Parts) -> bool:
    """Whether an option makes a working program with the parts that come before it."""
    match part, option:
        case "imports", _:
            return p.layout != "one_file"
        case "switch", _:
            return p.flag != "none"
        case "owner", "script" | "global":
            return p.flag != "argparse_passed"
        case "scaler", "optional":
            return p.flag != "none"
        case "settings", _:
            return p.scaler != "none"
        case "binding", "branches" | "class_or_null" | "region_or_null" | "exit_stack":
            return p.flag != "none"
        case "binding", "modern":  # Something must be deprecated.
            return p.scaler != "none"
        case "binding", _ if option in _AT_TOP_LEVEL:
            return p.flag != "argparse_passed"
        case "passing", _:
            return p.binding != "modern"
        case "optimizers", "two":
            return p.scaler != "wrapper"
        case "update", "never":  # Only a scaler that is off can do without.
            return p.scaler == "plain" and p.switch == "off"
        case "update" | "trial_step", _:
            return p.scaler in ("plain", "subclass", "optional")
        case "checkpoint", "by_type":
            return p.scaler in ("plain", "subclass", "optional")
        case "source" | "half_caller" | "other_callers", _:
            return p.helper != "none"
    return True


def draw(seed: int) -> Parts:
    parts = Parts()
    for part, options in OPTIONS.items():
        allowed = {name: weight for name, weight in options.items() if _allowed(part, name, parts)}
        # A generator for each part, so that a new part or option leaves the others as they were.
        chance = random.Random(f"torch {seed} {part}")
        chosen = chance.choices([*allowed], [*allowed.values()])[0] if allowed else None
        setattr(parts, part, chosen)
    return parts
