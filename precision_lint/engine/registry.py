"""Finds the rules and codemods. Both packages are loaded by name, and only when needed."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable
from functools import cache
from textwrap import dedent
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from precision_lint.config.selection import Catalogue, Listing

if TYPE_CHECKING:
    from precision_lint.findings import Finding
    from precision_lint.interpreter.facts import Facts

KERAS, TORCH = ("keras2", "keras3"), ("torch",)
ANY = ("",)
"""Every framework, whichever there are."""

Check = Callable[["Facts"], Iterable["Finding[object]"]]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Example(NamedTuple):
    bad: str
    good: str


class Rule(NamedTuple):
    """A rule and its documentation, which is read from the docstring of `check`."""

    code: str
    name: str
    summary: str
    why: str
    examples: dict[str, Example]
    """By the title of their framework, which is empty if the rule has only one."""
    fix: str
    default: bool
    targets: tuple[str, ...]
    """The versions of Keras that it is for, and the other frameworks."""
    check: Check

    def is_for(self, framework: str) -> bool:
        return self.targets == ANY or any(each.startswith(framework) for each in self.targets)

    def runs_on(self, target: str) -> bool:
        return self.targets == ANY or target in self.targets

    @property
    def listed_targets(self) -> tuple[str, ...]:
        return KERAS + TORCH if self.targets == ANY else self.targets

    @property
    def needs_a_run(self) -> bool:
        """Only `diagnose` reports it."""
        return self.code.startswith("PRC5")


_RULES: dict[str, Rule] = {}
_CODEMODS: dict[tuple[str, str], Callable[..., Any]] = {}


def rule(
    code: str,
    name: str,
    *,
    default: bool = True,
    targets: tuple[str, ...] = KERAS,
) -> Callable[[Check], Check]:
    """Register a check. Its docstring holds a summary, why, the examples, and then `Fix:`.

    An example is `Bad:` and `Good:`. A rule for every framework has `Bad in Keras:` and so on.
    """

    def register(check: Check) -> Check:
        summary, rest = inspect.cleandoc(check.__doc__ or "").split("\n\n", 1)
        rest, fix = rest.split("\nFix: ")
        why, *parts = re.split(r"\nBad(?: in )?(\w*):\n", rest)
        examples = {
            title: Example(*(dedent(code).strip() for code in re.split(r"\nGood:\n", text)))
            for title, text in zip(parts[::2], parts[1::2], strict=True)
        }
        _RULES[code] = Rule(
            code, name, summary, why.strip(), examples, fix.strip(), default, targets, check
        )
        return check

    return register


def fixes(*codes: str) -> Callable[[_Function], _Function]:
    """Register the codemod for these rules. One in a framework's folder overrides a shared one."""

    def register(codemod: _Function) -> _Function:
        folder = codemod.__module__.partition(".codemods.")[2].rpartition(".")[0]
        _CODEMODS.update({(code, folder): codemod for code in codes})
        return codemod

    return register


@cache
def _import_all(name: str) -> None:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        importlib.import_module(module.name)


@cache
def rules() -> dict[str, Rule]:
    """Every rule, by code and in order."""
    _import_all("precision_lint.rules")
    return dict(sorted(_RULES.items()))


CATALOGUE = Catalogue(lambda: [Listing(r.code, r.name, r.default) for r in rules().values()])


def codemod_for(code: str, framework: str) -> Callable[..., Any] | None:
    _import_all("precision_lint.codemods")
    return _CODEMODS.get((code, framework)) or _CODEMODS.get((code, ""))
