"""Decides which rules are on. A selector is a code, a code prefix, a name or `ALL`."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from precision_lint.config.settings import Settings
from precision_lint.source import patterns

SYNTAX_ERROR = "PRC001"


class Listing(NamedTuple):
    """What a selector can know of a rule."""

    code: str
    name: str
    default: bool


def specificity(selector: str, code: str, name: str) -> int | None:
    """How narrowly a selector names a rule, or None if it does not name it."""
    if selector == name:
        return len(code)
    if selector == "ALL":
        return 0
    return len(selector) if selector.startswith("PRC") and code.startswith(selector) else None


class Catalogue(NamedTuple):
    """The rules there are. Listing them imports them, so that waits until one is named."""

    listings: Callable[[], Iterable[Listing]]

    def matching(self, selector: str) -> list[str]:
        """The codes of the rules that a selector names."""
        return [c for c, name, _ in self.listings() if specificity(selector, c, name) is not None]

    def unknown(self, selector: str) -> str:
        """Say that a selector names no rule, and suggest the nearest that does."""
        from difflib import get_close_matches

        spellings = {"all": "ALL"}
        for code, name, _ in self.listings():
            spellings |= {text.lower(): text for text in (code[:4], code, name)}
        near = get_close_matches(selector.lower(), spellings, n=8, cutoff=0.5)
        near.sort(key=lambda text: text[:4] != selector.lower()[:4])
        advice = f"did you mean `{spellings[near[0]]}`?" if near else "see `precision-lint rule`"
        return f"unknown rule `{selector}`; {advice}"

    def resolve(
        self, select: Iterable[str] | None, ignore: Iterable[str], base: Iterable[str] | None = None
    ) -> frozenset[str]:
        """The codes that are on. The narrower selector wins, and `ignore` wins a tie.

        A rule that no selector names is on if it is in `base`. Without a `base`, that is the
        default rules when `select` is None, and otherwise only the syntax error.
        """
        if base is None:
            base = [code for code, _, default in self.listings() if default and select is None]
            base.append(SYNTAX_ERROR)
        enabled = set(base)
        verdicts = [(selector, False) for selector in select or ()]
        verdicts += [(selector, True) for selector in ignore]
        for code, name, _ in self.listings():
            ranked = [
                (rank, ignored)
                for selector, ignored in verdicts
                if (rank := specificity(selector, code, name)) is not None
            ]
            if ranked and max(ranked)[1]:
                enabled.discard(code)
            elif ranked:
                enabled.add(code)
        return frozenset(enabled)


class Selection:
    """The rules that a project's settings turn on, file by file."""

    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self._settings = settings
        self.catalogue = catalogue
        self._by_path: dict[Path, frozenset[str]] = {}

    @cached_property
    def _codes(self) -> frozenset[str]:
        return self.catalogue.resolve(self._settings.select, self._settings.ignore)

    def enabled(self, code: str, path: Path) -> bool:
        """Whether the rule with this code reports in this file."""
        if code not in self._codes:
            return False
        if path not in self._by_path:
            self._by_path[path] = frozenset(
                ignored
                for pattern, selectors in self._settings.per_file_ignores
                if patterns.matches(pattern, path, self._settings.root)
                for selector in selectors
                for ignored in self.catalogue.matching(selector)
            )
        return code not in self._by_path[path]
