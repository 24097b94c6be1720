"""What becomes of a saved config that names a legacy class."""

from __future__ import annotations

import ast

HELP = (
    "build the model in code under `set_global_policy`, load only its weights, and give the "
    "loss scale to the optimizer"
)


def entries(node: ast.AST | None) -> dict[object, ast.expr]:
    """The entries of a dictionary display whose keys are literals."""
    pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    return {key.value: value for key, value in pairs if isinstance(key, ast.Constant)}


def lost(class_name: str, scale: str | None) -> str:
    """What loading the config loses. `scale` describes its loss scale, if it has one."""
    if "Optimizer" in class_name:
        return f"Keras 3 cannot load this `{class_name}` config" + (
            f", with {scale}" if scale else ""
        )
    loss = f"silently drops {scale}" if scale else "then does not scale the loss in `compile`"
    return f"Keras 2 loads this `{class_name}` config but {loss}; Keras 3 cannot load it"
