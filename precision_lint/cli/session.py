"""Takes each project through the engine, the writer and its baseline, and adds up the results."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from precision_lint.cli import terminal
from precision_lint.config.projects import Project
from precision_lint.config.selection import Selection
from precision_lint.config.settings import Target
from precision_lint.config.table import ConfigError
from precision_lint.config.targets import Choice, MinVersion
from precision_lint.engine.linting import run as run_engine
from precision_lint.engine.outcome import Batch, Coverage, Outcome
from precision_lint.engine.registry import CATALOGUE
from precision_lint.source import journal
from precision_lint.source.diagnostics import Diagnostic
from precision_lint.source.document import Change, Document

Mode = Literal["check", "fix", "diff"]


class Session:
    """One run of the command."""

    def __init__(self, mode: Mode, write_baseline: bool, add_noqa: bool) -> None:
        self.mode = mode
        self.write_baseline = write_baseline
        self.add_noqa = add_noqa
        """Whether comments take the place of fixes."""
        self.stdin: dict[Path, bytes] = {}
        self.diagnostics: list[Diagnostic] = []
        self.documents: dict[Path, Document] = {}
        self.changes: list[Change] = []
        self.errors: list[str] = []
        self.choices: Counter[Choice] = Counter()
        self.min_versions: list[MinVersion | None] = []
        self.fixed_for: set[Target] = set()
        self.coverage = Coverage()
        self.checked = 0
        self.fixed = 0
        self.baselined = 0
        self.unmatched: Counter[tuple[Path, str]] = Counter()
        """What the baseline records in vain, by file and code."""

    def run(self, projects: Sequence[Project]) -> None:
        """Check or fix every project. Raises `ConfigError`, before any fix, for a bad baseline."""
        by_baseline: dict[Path | None, list[Project]] = {}
        for project in projects:
            by_baseline.setdefault(project.baseline, []).append(project)
        if self.write_baseline and None in by_baseline:
            raise ConfigError("--write-baseline needs --baseline FILE, or the `baseline` setting")
        for path in by_baseline:
            if path and (path.exists() or not self.write_baseline):
                from precision_lint.config import baseline

                baseline.read(path)

        for path, group in by_baseline.items():
            found = [diagnostic for project in group for diagnostic in self._lint(project)]
            self.diagnostics += self._beyond_baseline(path, group, found) if path else found
        self.diagnostics.sort(key=lambda d: (d.path, d.start.cell or 0, d.start[:2], d.code))
        self.changes.sort(key=lambda change: change.before.path)

    def _beyond_baseline(
        self, path: Path, group: Sequence[Project], found: list[Diagnostic]
    ) -> list[Diagnostic]:
        from precision_lint.config import baseline

        rules = [(p.files, Selection(p.settings, CATALOGUE)) for p in group]
        checked = {file: selection for files, selection in rules for file in files}
        if not self.write_baseline:
            new = baseline.new_findings(path, found, self.documents)
            # Only the whole truth about the files as they are shows that a finding has gone.
            if not self.errors and not (self.changes and (self.mode == "diff" or self.stdin)):
                self.unmatched += baseline.unmatched(path, found, self.documents, checked)
        elif self.errors:
            self.errors.append(f"{path}: not written, because the run is incomplete")
            new = found
        else:
            baseline.write(path, found, self.documents, checked)
            new = []
        self.baselined += len(found) - len(new)
        return new

    def _lint(self, project: Project) -> list[Diagnostic]:
        if self.mode == "fix" and not self.stdin:
            outcome, batches = self._fix(project)
        else:
            if warning := journal.unfinished(project.settings.root):
                self.errors.append(warning)
            outcome = self._engine(project, fix=self.mode != "check")
            batches = outcome.batches
        self.checked += len(project.files)
        self.errors += outcome.errors
        self.documents |= outcome.documents
        for batch in batches:
            self.fixed += batch.fixed
            self.changes += batch.changes
            self.fixed_for |= batch.targets
        self.choices.update(outcome.targets)
        self.min_versions += outcome.min_versions
        self.coverage.merge(outcome.coverage)
        return outcome.diagnostics

    def _fix(self, project: Project) -> tuple[Outcome, list[Batch]]:
        """Fix files on disk. The lock spans reading too, so that a second run sees the result."""
        from precision_lint.source import writing

        root = project.settings.root
        with writing.locked(root, lambda: terminal.notice(f"Waiting for another fix of {root}.")):
            try:
                for path in writing.recover(root):
                    terminal.notice(f"Completed an interrupted fix of {os.path.relpath(path)}.")
            except writing.WriteError as error:
                self.errors.append(str(error))
                return self._engine(project, fix=False), []
            outcome = self._engine(project, fix=True)
            written = []
            for batch in outcome.batches:
                try:
                    writing.write(batch.changes, root)
                    written.append(batch)
                except writing.WriteError as error:
                    self.errors.append(str(error))
                    if journal.unfinished(root):
                        break
            if len(written) < len(outcome.batches):  # Report what is on disk, not what was meant.
                self.errors += outcome.errors
                outcome = self._engine(project, fix=False)
            return outcome, written

    def _engine(self, project: Project, fix: bool) -> Outcome:
        with terminal.progress() as progress:
            if fix and self.add_noqa:
                from precision_lint.cli import suppressing

                return suppressing.run(project, self.stdin, progress)
            return run_engine(
                project.files, project.settings, fix=fix, contents=self.stdin, progress=progress
            )
