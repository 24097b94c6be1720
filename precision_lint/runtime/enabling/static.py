"""What the source alone decides: where the policy goes, and the linter's fixes under it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from precision_lint.config import discovery
from precision_lint.config.settings import Settings
from precision_lint.editing import applying, spelling, style
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Define
from precision_lint.engine import linting
from precision_lint.engine.analysis import Analysis
from precision_lint.engine.outcome import Mended, Outcome
from precision_lint.engine.tuning import tuned
from precision_lint.frameworks.keras import events, queries, symbols
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.interpreter.events import AnyEvent
from precision_lint.interpreter.facts import Facts
from precision_lint.runtime.diagnosis.examination import Examination
from precision_lint.runtime.enabling import outputs
from precision_lint.runtime.enabling.patch import Patch
from precision_lint.runtime.programs import Program
from precision_lint.runtime.results import VerifyError
from precision_lint.source.document import Document
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

_SETTER = "mixed_precision.set_global_policy"
_IMPORTS = (ast.Import, ast.ImportFrom)


class Linter:
    """It reads the script and what that imports, and no other program of the project."""

    def __init__(self, settings: Settings, program: Program, imported: Iterable[Path] = ()) -> None:
        self._script, self._project = program.script, Analysis(settings)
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

    def _facts(self, program: Program) -> Facts:
        analysis = Analysis(self._settings)
        with tuned():
            analysis.workspace.refresh([self._script], program.contents)
            return analysis.facts(analysis.watch(self._script))

    def _seen(self, facts: Facts, kind: type[AnyEvent]) -> list[AnyEvent]:
        """What happens when the script runs, in order."""
        runs = (run for run in facts.runs if run.module.path == self._script and not run.function)
        return [x for run in runs for x in run.events if isinstance(x, kind) and x.live]

    def half_policy(self, program: Program) -> tuple[str, Site] | None:
        """The half policy under which the script already makes a layer, and where it is set."""
        layers = self._seen(self._facts(program), events.LayerMade)
        for layer in layers:
            for policy, _ in queries.live_policies(layer.policy, layer.condition):
                if policy.name and policy.is_half and policy.set_by:
                    return policy.name, policy.set_by.site
        return None

    def with_policy(self, program: Program, name: str) -> Patch:
        """After the imports, unless one of those already makes a layer."""
        facts = self._facts(program)
        module = facts.workspace.module(self._script)
        setters = [event.site for event in self._seen(facts, events.PolicySet)]
        named = syntax.argument(setters[0].node, 0, "policy") if len(setters) == 1 else None
        if isinstance(named, ast.Constant) and named.value == "float32":
            draft = Draft(facts, frozenset(), {})
            draft.replace(setters[0].at(named), style.quoted(setters[0].module, f'"{name}"'))
            patch = _applied(program, draft, name)
            if not self._makes_layers_early(patch.program):
                return patch
        patches = []
        for anchor in _anchors(facts, module):
            draft = Draft(facts, frozenset(), {})
            _set_after(draft, module, anchor, name)
            patches.append(_applied(program, draft, name))
            if not self._makes_layers_early(patches[-1].program):
                return patches[-1]
        return patches[0]

    def _makes_layers_early(self, program: Program) -> bool:
        layers = self._seen(self._facts(program), events.LayerMade)
        return any(policy.default for layer in layers[:1] for policy in layer.policy.of(Policy))

    def with_outputs(self, patch: Patch, last: Examination) -> Patch:
        return outputs.in_float32(patch, last)

    def fixed(self, patch: Patch) -> tuple[Patch, Outcome]:
        """The outcome holds the findings that have no fix."""
        analysis = Analysis(self._settings)
        outcome = linting.lint(analysis, self._editable, fix=True, contents=patch.program.contents)
        if outcome.errors:
            raise VerifyError("\n".join(outcome.errors))
        edited = {after.path: after for batch in outcome.batches for _, after in batch.changes}
        return patch.grown(edited, outcome.mended), outcome


def _anchors(facts: Facts, module: Module) -> Iterator[ast.stmt | None]:
    """The statements after which the policy could stand, best first. None is the file's start.

    It never comes before the script's own set-up of the environment, which Keras reads on import.
    """
    ours: list[ast.stmt] = [x.statement for x in spelling.ours(facts.imports(module).values())]
    first = min(ours, key=lambda s: s.lineno, default=None)
    if first is not None and not isinstance(module.parents[first], ast.Module | ast.FunctionDef):
        site = module.sites[first]  # It is one of several ways to import Keras.
        blocks = [n for n in site.ancestors() if isinstance(n, ast.Try | ast.If)]
        first = next((n for n in blocks if n.orelse or isinstance(n, ast.Try)), first)
    block = module.sites[first].block if first else module.tree.body
    opening: list[ast.stmt] = []
    for node in block:
        begun = first is None or first in opening
        if begun and (isinstance(node, syntax.DEFINITIONS) or _runs_the_program(node)):
            break
        opening.append(node)
    imports = [n for n in opening if isinstance(n, _IMPORTS) or n is first]
    yield imports[-1] if imports else None
    for node in reversed(imports):
        if first is not None and node is first:
            yield first
        yield block[index - 1] if (index := block.index(node)) else None


def _runs_the_program(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and syntax.tests_for_main(node.test)


def _set_after(draft: Draft, module: Module, anchor: ast.stmt | None, name: str) -> None:
    root = spelling.keras_root(draft.facts, module)
    paths, site = symbols.keras_paths(_SETTER, root), module.sites[anchor] if anchor else module.top
    imports = [
        found
        for found in spelling.ours(draft.facts.imports(module).values())
        if anchor and found.statement.lineno <= (anchor.end_lineno or 0)
        if site.at(found.statement).scope in site.ancestors()
    ]
    lines, setter = [], spelling.through(module, imports, paths)
    if setter is None:
        statement, setter = spelling.new_import(draft, site, paths[0])
        if root == spelling.TF_KERAS and imports and "mixed_precision" not in module.names:
            statement, setter = f"from {root} import mixed_precision", _SETTER
        lines.append(statement)
    call = style.quoted(module, f'{setter}("{name}")')
    if anchor is None or anchor in module.tree.body:
        offset = module.lines(site.span).end if anchor else spelling.start_of(module)
        text = "\n".join([*lines, "", call, *[""] * (anchor is None)])
        draft.add(Define(module.top, offset, text, -1))
    else:
        draft.after(site, *lines, call)


def _applied(program: Program, draft: Draft, name: str) -> Patch:
    ((module, steps),) = draft.steps.items()
    after: Document = module.document.edited(applying.edits(module, steps))
    pairs = zip(after.text.split("\n"), [*module.text.split("\n"), "", "", ""], strict=False)
    row = next(n for n, (new, old) in enumerate(pairs, 1) if new != old and name in new)
    reason = Mended("", "every layer takes the global policy", f"set `{name}`", (), after, row)
    return Patch(program).grown({module.path: after}, [reason])
