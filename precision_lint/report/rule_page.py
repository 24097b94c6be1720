"""A rule's documentation, for the terminal and for code scanning services."""

from collections.abc import Callable, Iterator
from textwrap import indent

from precision_lint.engine.registry import Rule


def plain(rule: Rule) -> str:
    """Why the rule matters, a bad and a good example, and how safe the fix is."""
    return _page(rule, f"{rule.code} {rule.name}", lambda code: indent(code, "    "))


def markdown(rule: Rule) -> str:
    """The same as `plain`, in Markdown."""
    return _page(rule, f"# {rule.code} {rule.name}", lambda code: f"\n```python\n{code}\n```")


def _examples(rule: Rule, shown: Callable[[str], str]) -> Iterator[str]:
    for framework, example in rule.examples.items():
        yield f"Bad{framework and ' in '}{framework}:\n{shown(example.bad)}"
        yield f"Good:\n{shown(example.good)}"


def _page(rule: Rule, title: str, shown: Callable[[str], str]) -> str:
    state = "On by default" if rule.default else "Off unless selected"
    ending = f"Fix: {rule.fix}", f"{state}. Targets: {', '.join(rule.listed_targets)}."
    return "\n\n".join([title, rule.summary, rule.why, *_examples(rule, shown), *ending]) + "\n"
