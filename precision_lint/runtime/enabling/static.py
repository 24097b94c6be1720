"""The edits that need no run of their own: the first, and the linter's fixes after it."""

import ast
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from precision_lint.config import discovery
from precision_lint.config.settings import Settings
from precision_lint.editing import applying
from precision_lint.engine import linting
from precision_lint.engine.analysis import Analysis
from precision_lint.engine.outcome import Outcome
from precision_lint.engine.tuning import tuned
from precision_lint.frameworks.running import Action, Enabling, Frame, Script, Switch
from precision_lint.runtime import recognising
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.enabling import outputs
from precision_lint.runtime.enabling.patch import Patch, explained
from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.measurements import RunningLine
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.results import VerifyError
from precision_lint.workspace.modules import Module, Site


class Linter:
    """It reads the script and what that imports, and no other program of the project."""

    def __init__(self, settings: Settings, program: Program, trace: Trace | None = None) -> None:
        self._program, self._trace, self._project = program, trace, Analysis(settings)
        self._running = recognising.running(program)
        self.keeps_outputs_in_float32 = not self._running.casts_operations
        workspace = self._project.workspace
        workspace.refresh([program.script], {})
        if not (outline := workspace.outline(program.script)).parses:
            problems = [message for message, _ in outline.problems]
            raise VerifyError(f"{program.script}: {[*problems, 'it cannot be read'][0]}")
        imported = [program.root / name for name in trace["sources"]] if trace else []
        seen = (path for path in imported if path in workspace.digests)
        paths = workspace.reached_from([program.script, *seen])
        self._editable = [path for path in paths if not discovery.is_excluded(path, settings)]
        # PRC122 would keep a Keras 2 step's updates as they were, without scaling its loss.
        # Where operations are cast, the first edit sees to the scaler and its checkpoint.
        ignored = ["PRC002", "PRC122", *["PRC301", "PRC310"] * self._running.casts_operations]
        self._settings = settings._replace(
            target=settings.target or workspace.module(program.script).target,
            select=None,  # A project that checks only some rules still needs every fix.
            ignore=(*settings.ignore, *ignored),
            assume_policy=None,
            unsafe_fixes=True,
            cache=False,
            members=tuple(paths),
            used_classes=tuple(trace["survey"]["classes"]) if trace else None,
        )

    def other_users(self, paths: Collection[Path]) -> list[Path]:
        """The files beyond this program that import one of these."""
        self._project.outline(self._project.workspace.digests)
        imports = self._project.workspace.imports
        users = {path for path, found in imports.items() if not found.isdisjoint(paths)}
        return sorted(users.difference(self._settings.members))

    def _analysed(self, program: Program) -> Script:
        analysis, path = Analysis(self._settings), program.script
        with tuned():
            analysis.workspace.refresh([path], program.contents)
            facts = analysis.facts(analysis.watch(path))
        runs = (run for run in facts.runs if run.module.path == path and not run.function)
        events = [event for run in runs for event in run.events]
        parsing = (each for each in self._editable if facts.workspace.outline(each).parses)
        modules, script = list(map(facts.workspace.module, parsing)), facts.workspace.module(path)
        return Script(facts, script, events, modules, lambda each: bool(self.other_users([each])))

    @cached_property
    def _original(self) -> Script:
        script = self._analysed(self._program)
        return script._replace(actions=self._trace and [*_actions(self._trace, script)])

    def half_policy(self) -> tuple[str, Site] | None:
        return self._running.half_mode(self._original)

    def switch(self, policy: str) -> Switch | None:
        return self._running.switch(self._original, policy)

    def with_policy(self, name: str) -> tuple[Patch, Enabling]:
        """The first edit that comes before any layer is made, or else the best. Raises `NoFix`."""
        found = []
        for enabling in self._running.enablings(self._original, name):
            edited = applying.documents(enabling.draft.steps)
            reasons = (explained(e, edited[e.site.module.path]) for e in enabling.explanations)
            found.append((patch := Patch(self._program).grown(edited, reasons), enabling))
            if not self._running.is_enabled_too_late(self._analysed(patch.program)):
                return found[-1]
        return found[0]

    def with_outputs(self, patch: Patch, last: Examination) -> Patch:
        return outputs.in_float32(patch, last) if self.keeps_outputs_in_float32 else patch

    def findings(self, patch: Patch, *, fix: bool = False) -> Outcome:
        analysis = Analysis(self._settings)
        outcome = linting.lint(analysis, self._editable, fix=fix, contents=patch.program.contents)
        if outcome.errors:
            raise VerifyError("\n".join(outcome.errors))
        return outcome

    def fixed(self, patch: Patch) -> tuple[Patch, Outcome]:
        """The outcome holds the findings that have no fix."""
        outcome = self.findings(patch, fix=True)
        edited = {after.path: after for batch in outcome.batches for _, after in batch.changes}
        return patch.grown(edited, outcome.applied), outcome


def _actions(trace: Trace, script: Script) -> Iterator[Action]:
    """A comprehension has a frame of its own in the run, but no statement."""
    modules = {str(module.path): module for module in script.modules}
    for action in trace["survey"]["actions"]:
        lines = (line for line in action["stack"] if line["path"] in modules)
        frames: dict[Site, Frame] = {}
        for frame in (_frame(modules[line["path"]], line) for line in lines):
            frames.setdefault(frame.statement, frame)
        yield Action(action["kind"], tuple(frames.values()))


def _frame(module: Module, line: RunningLine) -> Frame:
    statements = (node for node in module.parents if isinstance(node, ast.stmt))
    holding = [n for n in statements if n.lineno <= line["line"] <= (n.end_lineno or 0)]
    innermost = holding[-1] if holding else module.tree.body[0]
    return Frame(module.sites[innermost], line["in_model"], frozenset(line["tensors"]))
