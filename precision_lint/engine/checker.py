"""Runs the rules over what the entry points of one group saw."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from precision_lint import frameworks
from precision_lint.config.selection import Selection
from precision_lint.config.suppression import Suppressions
from precision_lint.engine import files, outcome, registry
from precision_lint.engine.analysis import Analysis, View
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.workspace.workspace import Workspace

DTYPE_RULES = "PRC2"


class Item(NamedTuple):
    """A finding. It is `wanted` unless it is switched off, and `shown` if its file is linted."""

    rule: registry.Rule
    finding: Finding[object]
    wanted: bool
    shown: bool
    is_assumed: bool = False
    """Whether it holds only if code without a caller in sight runs in a mode of the project."""


class Checker:
    def __init__(self, workspace: Workspace, selected: Collection[Path]) -> None:
        self.workspace = workspace
        self.selected = selected
        self.selection = Selection(workspace.settings, registry.CATALOGUE)
        self.errors: dict[Path, str] = {}
        self.suppressions: dict[Path, Suppressions] = {}

    def crashed(self, what: str, path: Path) -> None:
        self.errors.setdefault(path, outcome.crash_message(what, path))

    def judge(self, analysis: Analysis, view: View) -> tuple[Facts, list[Item]]:
        for error in analysis.errors(view):
            self.errors.setdefault(Path(error.partition(": ")[0]), error)
        facts = analysis.facts(view)
        items = self._check(facts, view)
        has_modes = not analysis.settings.assume_policy and any(r.optional for r in facts.runs)
        if has_modes and any(item.shown for item in items):
            in_sight = self._check(facts.in_sight(), view)
            known = {(item.rule.code, item.finding.site): item for item in in_sight}
            items = [
                known.get((item.rule.code, item.finding.site)) or item._replace(is_assumed=True)
                for item in items
            ]
        return facts, items

    def own(self, paths: Iterable[Path]) -> list[Diagnostic]:
        """The findings that these files hold by themselves."""
        found = []
        for path in paths:
            outline = self.workspace.outline(path)
            found += files.unparsed(path, outline.problems, self.selection)
            if outline.parses and self.selection.enabled(files.UNUSED_SUPPRESSION[0], path):
                document = self.workspace.module(path).document
                found += files.unused(document, self.selection, self.suppressions_in(path))
        return found

    def _check(self, facts: Facts, view: View) -> list[Item]:
        items, has_targets = [], frameworks.of(facts).has_targets
        for rule in registry.rules().values() if facts.runs else ():
            seen = set()
            is_of_dtypes = rule.code.startswith(DTYPE_RULES)
            applies = rule.is_for(facts.framework) and (is_of_dtypes or view.rules == "all")
            for finding in self._findings(rule, facts) if applies else ():
                module = finding.site.module
                if finding.site in seen or (has_targets and not rule.runs_on(module.target)):
                    continue
                is_ours = module.path in view.files
                if not is_ours and (module.path in self.selected or not view.is_complete):
                    continue
                if is_of_dtypes and module.path in view.judged_apart:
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
            self.suppressions[path] = Suppressions(self.workspace.module(path).document)
        return self.suppressions[path]

    def _findings(self, rule: registry.Rule, facts: Facts) -> Iterator[Finding[object]]:
        try:
            found = list(rule.check(facts))
        except Exception:
            found = []
            modules = {event.site.module for run in facts.runs for event in run.events}
            modules.update(
                facts.scripts, (o.site.module for r in facts.runs for o in r.observations)
            )
            for module in sorted(modules, key=lambda module: module.path):
                facts.focus = module
                try:
                    found += list(rule.check(facts))
                except Exception:
                    if self.selection.enabled(rule.code, module.path):
                        self.crashed(f"rule {rule.code}", module.path)
            facts.focus = None
        yield from found
