"""Runs the analysis and the rules over one group of files. A crash costs one file, not the run."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from precision_lint.analysis.episodes import explore
from precision_lint.analysis.facts import Facts
from precision_lint.analysis.project import Project
from precision_lint.config.selection import Selection
from precision_lint.config.suppression import Suppressions
from precision_lint.engine import registry, sharing
from precision_lint.engine.planning import Item
from precision_lint.engine.pool import Pool
from precision_lint.engine.registry import CATALOGUE
from precision_lint.findings import Finding


class Checker:
    def __init__(self, project: Project, selected: Collection[Path]) -> None:
        self.project = project
        self.selected = selected
        self.selection = Selection(project.settings, CATALOGUE)
        self.errors: dict[Path, str] = {}
        self.suppressions: dict[Path, Suppressions] = {}

    def crashed(self, what: str, path: Path) -> None:
        """Note the exception that is being handled."""
        error = sys.exc_info()[1]
        if isinstance(error, RecursionError):
            message = "it is nested too deeply to analyse; simplify it or exclude it"
        else:
            last = traceback.extract_tb(sys.exc_info()[2])[-1]
            cause = f"{type(error).__name__}: {error} at {Path(last.filename).name}:{last.lineno}"
            message = f"{what} crashed ({cause}); the file is left as it was. Please report this"
        self.errors.setdefault(path, f"{path}: {message}")

    def analyse(self, roots: Sequence[Path], pool: Pool | None) -> Facts:
        runs = sharing.runs(self.project, roots, pool)
        found = {root: facts or self._run(root) for root, facts in runs}
        together = Facts(self.project)
        for root in roots:
            together.absorb(found[root])
        return together

    def _run(self, root: Path) -> Facts:
        facts, module = Facts(self.project), self.project.module(root)
        if module is not None:
            try:
                explore(facts, module)
            except Exception:
                self.crashed("the analysis", root)
                facts.episodes[-1].unfollowed.add(root)
        return facts

    def check(self, facts: Facts) -> list[Item]:
        self.suppressions = {}
        items = []
        for rule in registry.rules().values():
            seen = set()
            for finding in self._findings(rule, facts):
                module = finding.site.module
                if finding.site in seen or module.target not in rule.targets:
                    continue
                if finding.unless and self.selection.enabled(finding.unless, module.path):
                    continue
                seen.add(finding.site)
                wanted = self.selection.enabled(rule.code, module.path)
                wanted = wanted and not self.suppressions_in(module.path).suppresses(
                    rule.code, rule.name, *finding.site.span
                )
                items.append(Item(rule, finding, wanted, wanted and module.path in self.selected))
        return items

    def suppressions_in(self, path: Path) -> Suppressions:
        if path not in self.suppressions:
            self.suppressions[path] = Suppressions(self.project.document(path))
        return self.suppressions[path]

    def _findings(self, rule: registry.Rule, facts: Facts) -> Iterator[Finding]:
        try:
            found = list(rule.check(facts))
        except Exception:
            found = []
            modules = {event.site.module for episode in facts.episodes for event in episode.events}
            for module in sorted({*modules, *facts.modules}, key=lambda module: module.path):
                facts.focus = module
                try:
                    found += list(rule.check(facts))
                except Exception:
                    if self.selection.enabled(rule.code, module.path):
                        self.crashed(f"rule {rule.code}", module.path)
            facts.focus = None
        yield from found
