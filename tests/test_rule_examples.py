"""The examples in each rule's documentation are true."""

import pytest
from rule_examples import linted

from precision_lint import frameworks
from precision_lint.engine import registry

RULES = [rule for rule in registry.rules().values() if not rule.needs_a_run]
each_example = pytest.mark.parametrize(
    ("rule", "title"),
    [
        pytest.param(rule, title, id=f"{rule.name} {title}")
        for rule in RULES
        for title in rule.examples
    ],
)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_rule_has_an_example_for_each_framework_that_it_claims(rule):
    claimed = [each.title for each in frameworks.REGISTERED.values() if rule.is_for(each.name)]
    assert [*rule.examples] == (claimed if len(claimed) > 1 else [""])


@each_example
def test_the_bad_example_is_reported(rule, title):
    assert rule.code in linted(rule, title, rule.examples[title].bad).codes


@each_example
def test_the_good_example_parses_and_is_not_reported(rule, title):
    assert linted(rule, title, rule.examples[title].good).codes.isdisjoint({rule.code, "PRC001"})
