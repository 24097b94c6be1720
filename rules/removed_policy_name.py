from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import queries, vocabulary
from precision_lint.interpreter.facts import Facts


@rule("PRC113", "removed-policy-name")
def check(facts: Facts) -> Iterator[Finding[str | None]]:
    """A policy is named in a way that only an older Keras accepted.

    `infer`, `infer_float32_vars` and `*_with_float32_vars` date from TensorFlow 1.15 and 2.0.
    Keras 3 also rejects `_infer`, and `None` as a way back to the default.

    Bad:
        keras.mixed_precision.set_global_policy("bfloat16_with_float32_vars")

    Good:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")

    Fix: Safe, but unsafe for `float16_with_float32_vars`, since `mixed_float16` also scales the
    loss. None for the `infer` names, which took each layer's dtype from its input.
    """
    for odd in queries.policy_names(facts):
        site, name = odd.site, odd.name
        keras3 = site.module.target == "keras3"
        if name is None and keras3:
            yield Finding(
                site, "Keras 3 does not take `None` as a policy", 'pass `"float32"`', None
            )
        elif isinstance(name, str) and (
            vocabulary.REMOVED_POLICY_NAME.fullmatch(name) or (keras3 and name == "_infer")
        ):
            advice = "name the dtype to compute in: `mixed_float16`, `mixed_bfloat16` or `float32`"
            yield Finding(site, f"the policy name `{name}` was removed", advice, name)
