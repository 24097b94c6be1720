"""The examples in each rule's documentation are true."""

from __future__ import annotations

import pytest
from fixture_support import lint_files

from precision_lint.engine import registry

IMPORTS = "import tensorflow as tf\nfrom tensorflow import keras\n"
TORCH = "import torch\nimport torch.nn.functional as F\n"

RULES = [rule for rule in registry.rules().values() if not rule.needs_a_run]

pytestmark = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)


def codes(rule: registry.Rule, example: str) -> set[str]:
    if not rule.is_for("keras"):
        return lint_files({"example.py": f"{TORCH}{example}\n"}, "keras2", select=("ALL",)).codes
    files = {"example.py": f"{IMPORTS}{example}\n"}
    return lint_files(files, rule.listed_targets[0], select=("ALL",)).codes


def test_the_bad_example_is_reported(rule: registry.Rule) -> None:
    assert rule.code in codes(rule, rule.bad)


def test_the_good_example_parses_and_is_not_reported(rule: registry.Rule) -> None:
    assert codes(rule, rule.good).isdisjoint({rule.code, "PRC001"})
