from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import saved_config
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace import syntax


@rule("PRC114", "legacy-config")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A config names `PolicyV1`, `LossScaleOptimizerV1`, or a `Policy` with a loss scale.

    Keras 2 loads such a policy and silently drops its loss scale, and Keras 3 raises. This
    covers dictionaries in code, and JSON, YAML or `.keras` files named on the command line.

    Bad:
        config = {"dtype": {"class_name": "PolicyV1", "config": {"name": "mixed_float16"}}}

    Good:
        config = {"dtype": "mixed_float16"}

    Fix: Safe for a layer's policy that has no loss scale. Otherwise none.
    """
    for module in facts.scripts:
        for node in module.parents if facts.workspace.has_word(module.path, "class_name") else ():
            entries = saved_config.entries(node)
            name = syntax.literal(entries.get("class_name"))
            scale = saved_config.entries(entries.get("config")).get("loss_scale")
            legacy = name in ("PolicyV1", "LossScaleOptimizerV1")
            if "config" in entries and (legacy or (name == "Policy" and scale is not None)):
                written = " ".join(module.source(scale).split()) if scale else ""
                described = written and f"its loss scale, `{written}`"
                yield Finding(
                    module.sites[node],
                    saved_config.lost(str(name), described),
                    saved_config.HELP,
                    None,
                )
