"""Words whose presence in a file's bytes decides how closely it is read.

This module is imported on every run, so it holds data only.
"""

PRECISION = (
    *(b"mixed_precision", b"MixedPrecision", b"LossScale", b"loss_scale_factor", b"PolicyV1"),
    *(b"mixed_float16", b"mixed_bfloat16", b"set_policy", b"global_policy", b"dtype_policy"),
    *(b"DTypePolicy", b"set_floatx", b"get_scaled_loss", b"get_unscaled_gradients", b"scale_loss"),
    *(b"float32_vars", b"experimental_aggregate_gradients", b"experimental_autocast"),
    *(b"should_cast_variables", b"._compute_dtype", b"loss_scaling_gradient_tape"),
    *(
        b"olicy.loss_scale",
        b"optimizer.loss_scale",
        b".Policy(",
        b"get_layer_policy",
        b"policy_scope",
        b'"infer"',
        b"'infer'",
        b'"_infer"',
        b"'_infer'",
    ),
)
"""A file with one of these is run on its own account."""

LEGACY = (
    rb"mixed_precision(?:\.| import )\(?\s*(?:experimental|policy\b|loss_scale_optimizer)"
    rb"|PolicyV1|LossScaleOptimizerV1|set_policy|LossScale\(|Policy\([^)]*loss_scale"
)

SCALED_POLICY = rb"Policy(?:V1)?\((?:[^,()]|\([^()]*\))*(?:,\s*[^\s)]|\*)"
"""A policy with a second argument, whose scale may be needed at any `compile`."""

WARM = (
    r"set_(?:global_|dtype_)?policy|set_floatx|LossScale\w*(?![\w)])|\b(?:DType)?Policy(?:V1)?\b(?![\w)])"
    r"|policy_scope|_graph_rewrite\(|loss_scale_factor"
)
"""Code that changes the policy or makes a wrapper, so that its callers matter too."""

WARM_HINTS = ("olicy", "set_floatx", "LossScale", "_graph_rewrite", "loss_scale_factor")

HALF_DTYPE = rb"(?<![\w])b?float16\b|\.half\b|compute_dtype"
"""A half dtype that is named, or read from a policy. The name of a mixed policy is not one."""

FRAMEWORK = (b"keras", b"tensorflow", b"def call(")
COMPILE = b".compile("

ANYTHING = (
    rb"keras|tensorflow|[pP]olicy|[oO]ptimizer|[lL]oss|gradient|softmax|sigmoid|dtype|float16"
    rb"|float32|precision|\.compile\((?!r?b?[\"'])|def call\(|\de[-+]?\d|0\.0000|[-*] ?\d{5}"
)
"""A file with none of these, and no import from its project, cannot hold a finding."""
