"""What can be told of Keras code from its text: its telling words, and the policies it sets."""

import ast
from collections.abc import Iterator

from precision_lint.frameworks.guesses import ACTIVATIONS, MORE_ACTIVATIONS
from precision_lint.frameworks.keras import symbols
from precision_lint.interpreter.semantics import Vocabulary
from precision_lint.tensors.dtypes import HALF, PolicyRef
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Module, Site

_SETTERS = frozenset(
    {"set_policy", "set_global_policy", "set_dtype_policy", "set_floatx", "policy_scope"}
    | {"Policy", "PolicyV1", "DTypePolicy", "FloatDTypePolicy", "loss_scale_factor"}
    | {"LossScaleOptimizer", "LossScaleOptimizerV1", *symbols.V1_MEMBERS}
)
_OTHERS = frozenset(
    {"mixed_precision", "mixed_float16", "mixed_bfloat16", "global_policy"}
    | {"get_scaled_loss", "get_unscaled_gradients", "scale_loss", "loss_scaling_gradient_tape"}
    | {"experimental_aggregate_gradients", "experimental_autocast", "should_cast_variables"}
    | {"_compute_dtype", "loss_scale", "get_layer_policy", "auto_mixed_precision"}
    | {"_infer", "infer_float32_vars", "float32_with_float32_vars"}
    | {"float16_with_float32_vars", "bfloat16_with_float32_vars"}
)
_BUILDERS = frozenset(
    {"keras", "tf_keras", "optimizers", "losses", "GradientTape", "compile", "fit", "minimize"}
    | {"apply_gradients", "TPUStrategy", "CentralStorageStrategy"}
)
HALF_DTYPE = frozenset({"float16", "bfloat16", "half", "compute_dtype", "_compute_dtype"})
"""A half dtype that is named, or read from a policy."""
TELLING_STRINGS = frozenset(
    {"mixed_float16", "mixed_bfloat16", "float16", "bfloat16", "softmax", "sigmoid"}
)

VOCABULARY = Vocabulary(
    name="keras",
    packages=symbols.FRAMEWORKS,
    usual_names=frozenset({"tf", "keras"}),
    words=_SETTERS | _OTHERS | {f"{word}?" for word in (*_SETTERS, "mixed_precision")},
    casts=frozenset({"dtype_policy", "bfloat16'"}),  # the second only as a string
    modes=frozenset({"mixed_float16", "mixed_bfloat16"}),
    builders=_BUILDERS | HALF_DTYPE | TELLING_STRINGS,
    steps=frozenset({"optimizers", "apply_gradients", "minimize", "train_step", "compile"}),
    layers=frozenset({"keras", "tf_keras", "layers", "optimizers", "losses"}),
    parts=frozenset({"layers", "Sequential()", "Model()", "add_weight", "Variable()"}) | HALF_DTYPE,
    setters=_SETTERS,
    is_global=True,
    follows_uses=True,
    implied=(("Policy", "compile"), ("PolicyV1", "compile")),  # which took a policy's loss scale
    models=frozenset({"Model()", "Sequential()", "Input()"}),
    bases=frozenset({"Layer()", "Model()"}),
    hooks=("call", "train_step", "test_step", "predict_step", "compute_loss", "update_state"),
    activations=ACTIVATIONS,
    assumed_activations=MORE_ACTIVATIONS - {"input", "inputs"},  # which may be text, or a batch
    converted_arguments=(
        *(("call", 1), ("train_step", 1), ("test_step", 1)),
        *(("update_state", 2), ("compute_loss", 3)),
    ),
    takes_functions=frozenset({"Lambda", "Activation", "compile", "map", "function"}),
    identify=symbols.spelling,
)


_GLOBAL_SETTERS = ("set_policy", "set_global_policy", "set_dtype_policy")


def modes_in(module: Module) -> Iterator[PolicyRef]:
    for name in (f"mixed_{dtype}" for dtype in HALF):
        for node in module.parents if name in module.text else ():
            if isinstance(node, ast.Constant) and node.value == name:
                site = module.sites[node]
                around = list(site.ancestors())
                is_own = getattr(site.parent, "arg", "") == "dtype"
                is_tested = any(isinstance(each, ast.Compare | ast.Assert) for each in around)
                is_own |= _is_never_used(site.at(site.parent))
                if not (
                    is_own or is_tested or syntax.is_switched_off(module.tree, [node, *around])
                ):
                    setters = (
                        each for each in around if syntax.called_name(each) in _GLOBAL_SETTERS
                    )
                    yield PolicyRef(name, site.at(next(setters, node)), project_wide=True)


def _is_never_used(made: Site) -> bool:
    """Whether it is a policy that is kept in a local variable, which nothing reads."""
    target = syntax.called_name(made.node) == "Policy" and variables.assigned(made)
    if not target or not isinstance(target.node, ast.Name) or target.scope is made.module.tree:
        return False
    return not variables.lookup(target).reads
