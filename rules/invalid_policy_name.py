from collections.abc import Iterator
from difflib import get_close_matches

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import queries, vocabulary
from precision_lint.interpreter.facts import Facts


@rule("PRC403", "invalid-policy-name")
def check(facts: Facts) -> Iterator[Finding[list[str]]]:
    """No policy has this name.

    It raises, but often only under the flag that selects it.

    Bad:
        keras.mixed_precision.set_global_policy("mixed_fp16")

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")

    Fix: Unsafe: it writes the nearest name, which is a guess.
    """
    for odd in queries.policy_names(facts):
        site, name = odd.site, odd.name
        if isinstance(name, str) and odd.live and not vocabulary.is_policy_name(name):
            spelt_out = (
                name.lower().replace("bf16", "bfloat16").replace("fp", "float").replace("-", "_")
            )
            nearest = get_close_matches(spelt_out, vocabulary.POLICY_NAMES, n=1, cutoff=0.5)
            advice = (
                f"did you mean `{nearest[0]}`?" if nearest else "use `mixed_float16` or a dtype"
            )
            yield Finding(site, f"`{name}` is not a policy", advice, nearest)
