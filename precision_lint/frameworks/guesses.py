"""What a name is taken to mean, where nothing else is known of a value."""

import ast
import re

from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_NO_TENSORS = frozenset({"ndarray", "str", "int", "float", "bool", "Image"})
ACTIVATIONS = frozenset(
    {"x", "input", "inputs", "hidden_states", "hidden_state", "hidden", "features", "feats", "feat"}
    | {"logits", "query", "q", "sample", "latents", "pixel_values", "inputs_embeds", "tensor"}
)
"""A first parameter of such a name is a layer's activations, if no caller in sight says more."""
_LENGTH = re.compile(
    "seq(uence)?_?len|key_len|max_(len|pos|seq)|n_ctx|context_len|block_size|n_pos", re.IGNORECASE
)
_POSITION = re.compile("position_ids|cache_position|(start|cache_update|cache)_index")
_BOXES = re.compile("box|area|anchor|(?<![a-z])[a-z]?iou|inter(s|$)", re.IGNORECASE)
MORE_ACTIVATIONS = ACTIVATIONS | frozenset(
    [
        "x_in",
        "k",
        "v",
        "key",
        "value",
        "noise",
        "video",
        "image",
        "images",
        "img",
        "imgs",
        "samples",
        "original_samples",
        "model_output",
        "output",
        "outputs",
        "latent",
        "emb",
        "embeds",
        "embedding",
        "embeddings",
        "posemb",
        "scores",
        "attention_scores",
        "probs",
        "probabilities",
        "box",
        "boxes",
        "boxes1",
        "boxes2",
        "boxes_1",
        "boxes_2",
        "bboxes",
        "gt_boxes",
        "bounding_boxes",
        "encoder_hidden_states",
    ]
)
"""Where the user says that inputs are half, so is any parameter of such a name."""
_OF_A_KIND = "_hidden_states", "_latents", "_embeds", "_samples"


def activation_of(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> str | None:
    """The parameter that takes the activations, unless it is annotated as something else."""
    first = next((each for each in function.args.args if each.arg not in ("self", "cls")), None)
    is_activation = first is not None and first.arg in ACTIVATIONS and not _is_other(first)
    return first.arg if first and is_activation and not _is_unpacked(function, first) else None


def activations_of(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> list[ast.arg]:
    """All the parameters that take activations, where the user says that inputs are half."""
    return [
        each
        for each in function.args.args
        if (each.arg in MORE_ACTIVATIONS or each.arg.endswith(_OF_A_KIND)) and not _is_other(each)
    ]


def is_annotated_tensor(parameter: ast.arg) -> bool:
    named = syntax.identifiers(parameter.annotation) if parameter.annotation else set()
    return not named.isdisjoint(("Tensor", "FloatTensor")) and named.isdisjoint(_NO_TENSORS)


def _is_other(parameter: ast.arg) -> bool:
    named = syntax.identifiers(parameter.annotation) if parameter.annotation else set()
    return bool(named & _NO_TENSORS) and not any("Tensor" in name for name in named)


def is_about_boxes(site: Site) -> bool:
    names = syntax.identifiers(site.statement) | {syntax.defined_name(site.scope)}
    return any(map(_BOXES.search, names))


def _is_unpacked(function: ast.AST, parameter: ast.arg) -> bool:
    """Whether it is a tuple of several things, as in `tokens, lengths = inputs`."""
    return any(
        isinstance(node, ast.Assign)
        and isinstance(node.targets[0], ast.Tuple)
        and syntax.variable_name(node.value) == parameter.arg
        for node in (() if isinstance(function, ast.Lambda) else syntax.inner_statements(function))
    )


def is_a_length(code: ast.AST | None) -> bool:
    """Whether the end of a range may be more than a half dtype can count."""
    return code is not None and any(map(_LENGTH.search, syntax.identifiers(code)))


def is_a_position(place: Site | None) -> bool:
    """Whether a variable of unknown value is named like a position in a sequence."""
    return place is not None and bool(_POSITION.fullmatch(syntax.variable_name(place.node)))
