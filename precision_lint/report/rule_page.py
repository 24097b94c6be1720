"""A rule's documentation, for the terminal and for code scanning services."""

from __future__ import annotations

from textwrap import indent

from precision_lint.engine.registry import Rule


def plain(rule: Rule) -> str:
    """Why the rule matters, a bad and a good example, and how safe the fix is."""
    examples = [f"Bad:\n{indent(rule.bad, '    ')}", f"Good:\n{indent(rule.good, '    ')}"]
    return _page(rule, f"{rule.code} {rule.name}", examples)


def markdown(rule: Rule) -> str:
    """The same as `plain`, in Markdown."""
    examples = [f"Bad:\n\n```python\n{rule.bad}\n```", f"Good:\n\n```python\n{rule.good}\n```"]
    return _page(rule, f"# {rule.code} {rule.name}", examples)


def _page(rule: Rule, title: str, examples: list[str]) -> str:
    state = "On by default" if rule.default else "Off unless selected"
    scope = f"{state}. Targets: {', '.join(rule.listed_targets)}."
    return "\n\n".join([title, rule.summary, rule.why, *examples, f"Fix: {rule.fix}", scope]) + "\n"
