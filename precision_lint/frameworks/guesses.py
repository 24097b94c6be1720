"""What a name is taken to mean, where nothing else is known of a value."""

import ast

from precision_lint.workspace import syntax

_NO_TENSORS = frozenset({"ndarray", "str", "int", "float", "bool", "Image"})
ACTIVATIONS = frozenset(
    {"x", "input", "inputs", "hidden_states", "hidden_state", "hidden", "features", "feats", "feat"}
    | {"logits", "query", "q", "sample", "latents", "pixel_values", "inputs_embeds", "tensor"}
)
"""A first parameter of such a name is a layer's activations, if no caller in sight says more."""


def activation_of(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> str | None:
    """The parameter that takes the activations, unless it is annotated as something else."""
    first = next((each for each in function.args.args if each.arg not in ("self", "cls")), None)
    if first is None or first.arg not in ACTIVATIONS:
        return None
    named = syntax.identifiers(first.annotation) if first.annotation else set()
    is_other = named & _NO_TENSORS and not any("Tensor" in name for name in named)
    return None if is_other else first.arg
