"""A fix's plan in the making. It may edit several files, and applies whole or not at all."""

import ast
from collections.abc import Hashable, Mapping
from typing import Literal

from precision_lint.editing import fstrings, style
from precision_lint.editing.steps import Insert, RenameAttribute, Replace, Step
from precision_lint.frameworks.findings import Because, NoFix
from precision_lint.frameworks.keras.sight import Dependency, Thing
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace.modules import Module, Site

Homes = Mapping[tuple[str, Module], Module]
"""For a helper and a module that uses it, the other module that holds it."""

_LAZY = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.comprehension, ast.ListComp, ast.DictComp)


class Draft:
    def __init__(self, facts: Facts, kept: frozenset[Site], homes: Homes) -> None:
        self.facts, self.homes = facts, homes
        self.kept = kept
        """The legacy imports and aliases that stay, because some use of them cannot be fixed."""
        self.steps: dict[Module, list[Step]] = {}
        self.summary = ""
        self.risks: list[str] = []
        self.because: list[Because] = []
        self.dependencies: list[Dependency] = []
        self.helpers: list[tuple[str, Site]] = []
        self.ties: set[Hashable] = set()
        """Fixes that share a tie are applied together."""

    def unsafe(self, reason: str) -> None:
        """It changes the program on purpose, or assumes what no source can show."""
        if reason not in self.risks:
            self.risks.append(reason)

    def depends_on(self, thing: Thing, made: Site) -> None:
        """It is right only if every use of the thing that is made there is known."""
        self.dependencies.append(Dependency(thing, made))

    def add(self, step: Step) -> None:
        self.steps.setdefault(step.site.module, []).append(fstrings.fitted(step))

    def replace(self, site: Site, *code: str | Site) -> None:
        self.add(Replace(site, code))

    def wrap(self, site: Site, before: str, after: str) -> None:
        self.replace(site, before, site, after)

    def rename_attribute(self, site: Site, name: str) -> None:
        self.add(RenameAttribute(site, name))

    def delete(self, site: Site) -> None:
        """Remove a statement, and keep its comments."""
        self.replace(site.at(site.statement))

    def before(self, site: Site, *lines: str) -> None:
        """Add statements before the one that holds the site."""
        self._beside(site, "before", "\n".join(lines))

    def after(self, site: Site, *lines: str) -> None:
        self._beside(site, "after", "\n".join(lines))

    def _beside(self, site: Site, where: Literal["before", "after"], text: str) -> None:
        statement = site.statement
        lazy = (*_LAZY, ast.SetComp, ast.GeneratorExp)
        in_header = hasattr(statement, "body") and site.node is not statement
        cramped = ":\n" in text and not style.owns_its_lines(site.module, statement)
        if in_header or cramped or any(isinstance(node, lazy) for node in site.ancestors()):
            raise NoFix(f"move the call at {site} into a statement of its own, and run again")
        self.add(Insert(site.at(statement), where, text))

    def fresh_name(self, site: Site, wanted: str) -> str:
        """A variable name that the function around the site, or its module, does not use."""
        taken = style.names_in(site.node if site is site.module.top else site.scope)
        names = (wanted if n == 1 else f"{wanted}_{n}" for n in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)
