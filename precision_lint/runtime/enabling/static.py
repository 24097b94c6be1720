"""What the source alone decides: where the policy goes, and the linter's fixes under it."""

from collections.abc import Iterable
from pathlib import Path

from precision_lint.config import discovery
from precision_lint.config.settings import Settings
from precision_lint.editing import applying, style
from precision_lint.editing.draft import Draft
from precision_lint.engine import linting
from precision_lint.engine.analysis import Analysis
from precision_lint.engine.outcome import AppliedFix, Outcome
from precision_lint.engine.tuning import tuned
from precision_lint.findings import NoFix
from precision_lint.frameworks.running import Script
from precision_lint.runtime import recognising
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.enabling import outputs
from precision_lint.runtime.enabling.patch import Patch
from precision_lint.runtime.programs import Program
from precision_lint.runtime.results import VerifyError
from precision_lint.workspace.modules import Site


class Linter:
    """It reads the script and what that imports, and no other program of the project."""

    def __init__(self, settings: Settings, program: Program, imported: Iterable[Path] = ()) -> None:
        self._script, self._project = program.script, Analysis(settings)
        self._running = recognising.running(program)
        workspace = self._project.workspace
        workspace.refresh([program.script], {})
        if not (outline := workspace.outline(program.script)).parses:
            problems = [message for message, _ in outline.problems]
            raise VerifyError(f"{program.script}: {[*problems, 'it cannot be read'][0]}")
        seen = (path for path in imported if path in workspace.digests)
        paths = workspace.reached_from([program.script, *seen])
        self._editable = [path for path in paths if not discovery.is_excluded(path, settings)]
        self._settings = settings._replace(
            target=settings.target or workspace.module(program.script).target,
            select=None,  # A project that checks only some rules still needs every fix.
            # PRC122 would keep a Keras 2 step's updates as they were, without scaling its loss.
            ignore=(*settings.ignore, "PRC002", "PRC122"),
            assume_policy=None,
            unsafe_fixes=True,
            cache=False,
            members=tuple(paths),
        )

    def other_users(self, program: Program) -> list[Path]:
        """The files beyond this program that import one of its changed files."""
        self._project.outline(self._project.workspace.digests)
        imports = self._project.workspace.imports
        users = {path for path, found in imports.items() if not found.isdisjoint(program.contents)}
        return sorted(users.difference(self._settings.members))

    def _analysed(self, program: Program) -> Script:
        analysis = Analysis(self._settings)
        with tuned():
            analysis.workspace.refresh([self._script], program.contents)
            facts = analysis.facts(analysis.watch(self._script))
        runs = (run for run in facts.runs if run.module.path == self._script and not run.function)
        events = [event for run in runs for event in run.events if event.live]
        return Script(facts, facts.workspace.module(self._script), events, self._editable)

    def half_policy(self, program: Program) -> tuple[str, Site] | None:
        return self._running.half_mode(self._analysed(program))

    def with_policy(self, program: Program, name: str) -> Patch:
        """The first edit that comes before any layer is made, or else the best."""
        patches = []
        try:
            for draft in self._running.enablings(self._analysed(program), name):
                patches.append(self._applied(program, draft, name.removeprefix("mixed_")))
                if not self._running.is_enabled_too_late(self._analysed(patches[-1].program)):
                    return patches[-1]
        except NoFix as refusal:
            raise VerifyError(f"{program.script}: {refusal.reason}") from None
        return patches[0]

    def _applied(self, program: Program, draft: Draft, dtype: str) -> Patch:
        edited = applying.documents(draft.steps)
        reasons = [
            AppliedFix(
                "", self._running.enabled_because, draft.summary, (), edited[module.path], row
            )
            for module in draft.steps
            for row, line in enumerate(edited[module.path].text.split("\n"), 1)
            if dtype in line and line not in style.lines_of(module.text)
        ]
        return Patch(program).grown(edited, reasons)

    def with_outputs(self, patch: Patch, last: Examination) -> Patch:
        return patch if self._running.casts_operations else outputs.in_float32(patch, last)

    def fixed(self, patch: Patch) -> tuple[Patch, Outcome]:
        """The outcome holds the findings that have no fix."""
        analysis = Analysis(self._settings)
        outcome = linting.lint(analysis, self._editable, fix=True, contents=patch.program.contents)
        if outcome.errors:
            raise VerifyError("\n".join(outcome.errors))
        edited = {after.path: after for batch in outcome.batches for _, after in batch.changes}
        return patch.grown(edited, outcome.applied), outcome
