from __future__ import annotations

import ast
from collections.abc import Iterator

from precision_lint.analysis.facts import Facts
from precision_lint.analysis.modules import Site
from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.keras import configs


@rule("PRC114", "legacy-config")
def check(facts: Facts) -> Iterator[Finding]:
    """A config names `PolicyV1` or `LossScaleOptimizerV1`.

    Keras 2 loads such a policy and silently drops its loss scale, and Keras 3 raises. This
    covers dictionaries in code, and JSON or YAML files that are named on the command line.

    Bad:
        config = {"dtype": {"class_name": "PolicyV1", "config": {"name": "mixed_float16"}}}

    Good:
        config = {"dtype": "mixed_float16"}

    Fix: Safe for a layer's policy that has no loss scale. Otherwise none.
    """
    for module in facts.modules:
        for node in ast.walk(module.tree) if "class_name" in module.text else ():
            entries = configs.entries(node)
            name = getattr(entries.get("class_name"), "value", None)
            scale = configs.entries(entries.get("config")).get("loss_scale")
            legacy = name in ("PolicyV1", "LossScaleOptimizerV1")
            if "config" in entries and (legacy or (name == "Policy" and scale is not None)):
                written = " ".join(module.source(scale).split()) if scale else ""
                described = written and f"its loss scale, `{written}`"
                yield Finding(Site(module, node), configs.lost(str(name), described), configs.HELP)
