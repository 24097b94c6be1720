"""Decides which rules are on. A selector is a code, a code prefix, a name or `ALL`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from precision_lint import registry
from precision_lint.settings import Settings
from precision_lint.source import patterns

SYNTAX_ERROR = "PRC001"


def specificity(selector: str, code: str, name: str) -> int | None:
    """How narrowly a selector names a rule, or None if it does not name it."""
    if selector == name:
        return len(code)
    if selector == "ALL":
        return 0
    return len(selector) if selector.startswith("PRC") and code.startswith(selector) else None


def matching(selector: str) -> list[registry.Rule]:
    """The rules that a selector names."""
    return [
        rule
        for rule in registry.rules().values()
        if specificity(selector, rule.code, rule.name) is not None
    ]


def unknown_rule(selector: str) -> str:
    """Say that a selector names no rule, and suggest the nearest that does."""
    from difflib import get_close_matches

    spellings = {"all": "ALL"}
    for rule in registry.rules().values():
        spellings |= {text.lower(): text for text in (rule.code[:4], rule.code, rule.name)}
    nearest = get_close_matches(selector.lower(), spellings, n=1, cutoff=0.5)
    advice = f"did you mean `{spellings[nearest[0]]}`?" if nearest else "see `precision-lint rule`"
    return f"unknown rule `{selector}`; {advice}"


def resolve(
    select: Iterable[str] | None, ignore: Iterable[str], base: Iterable[str] | None = None
) -> frozenset[str]:
    """The codes that are on. The narrower selector wins, and `ignore` wins a tie.

    A rule that no selector names is on if it is in `base`. Without a `base`, that is the
    default rules when `select` is None, and otherwise only the syntax error.
    """
    rules = registry.rules()
    if base is None:
        base = [code for code, rule in rules.items() if rule.default and select is None]
        base.append(SYNTAX_ERROR)
    enabled = set(base)
    verdicts = [(selector, False) for selector in select or ()]
    verdicts += [(selector, True) for selector in ignore]
    for code, rule in rules.items():
        ranked = [
            (rank, ignored)
            for selector, ignored in verdicts
            if (rank := specificity(selector, code, rule.name)) is not None
        ]
        if ranked and max(ranked)[1]:
            enabled.discard(code)
        elif ranked:
            enabled.add(code)
    return frozenset(enabled)


class Selection:
    """The rules that a project's settings turn on, file by file."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._by_path: dict[Path, frozenset[str]] = {}

    @cached_property
    def _codes(self) -> frozenset[str]:
        return resolve(self._settings.select, self._settings.ignore)

    def enabled(self, code: str, path: Path) -> bool:
        """Whether the rule with this code reports in this file."""
        if code not in self._codes:
            return False
        if path not in self._by_path:
            self._by_path[path] = frozenset(
                rule.code
                for pattern, selectors in self._settings.per_file_ignores
                if patterns.matches(pattern, path, self._settings.root)
                for selector in selectors
                for rule in matching(selector)
            )
        return code not in self._by_path[path]
