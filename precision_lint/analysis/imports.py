"""Runs import statements. A module of the project is run when something in it is first needed."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from precision_lint.analysis import definitions, scopes
from precision_lint.analysis.bindings import effect_of, locate
from precision_lint.analysis.facts import Reference
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Api, Deferred, Frame, ProjectModule, Unrun
from precision_lint.analysis.values import NEVER, Value, const, one
from precision_lint.keras import vocabulary

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


def statement(run: Run, node: ast.Import | ast.ImportFrom, frame: Frame) -> bool:
    effect = effect_of(run.project.resolver, frame.site(node))
    _imported(run, effect.paths)
    for api, site in effect.symbols:
        note_reference(run, api, site)
    if effect.star is not None:
        frame.stars = (effect.star, *frame.stars)
    for name, value in effect.bindings:
        scopes.bind(run, name, value, frame)
    if effect.outside and run.trial is None:
        dormant_fallback = NEVER in run.state.path and frame.function is None
        if not dormant_fallback:
            run.facts.imported.add(frame.module.place(node))
    return True


def module_named(run: Run, name: str, level: int, site: Site) -> Api | ProjectModule:
    module, paths = locate(run.project.resolver, name, level, site)
    _imported(run, paths)
    return module


def noted(run: Run, value: Value, node: ast.expr, frame: Frame) -> Value:
    """Note the symbols that an expression evaluates to, and pass its value on."""
    for item, _ in value.options:
        if type(item) is Api and item.symbol is not None:
            note_reference(run, item, frame.site(node))
    return value


def note_reference(run: Run, item: object, site: Site) -> None:
    if not isinstance(item, Api) or item.symbol is None:
        return
    exists = site.module.target in item.symbol.targets
    if run.trial is not None and item.origin == site:
        run.trial.present |= exists
        run.trial.missing |= not exists
    if item.symbol.is_stale(site.module.target):
        run.record(Reference(item), site)


def _imported(run: Run, paths: Sequence[Path]) -> None:
    for path in paths:
        if path not in run.imported_under:
            run.imported_under[path] = run.keras.policy
            if run.project.acts_on_import(path):
                globals_of(run, path)


def globals_of(run: Run, path: Path) -> Frame | None:
    """Run a module's top level once, under the policy that held when it was imported."""
    if path in run.frames:
        return run.frames[path]
    module = run.project.module(path)
    if module is None:
        return None
    frame = run.frames[path] = Frame(module, run.state.cells())
    frame.cells.born = -1
    frame.cells["__name__"] = const(path.stem)
    current = run.keras.policy
    start = run.imported_under.get(path, current)
    steps = run.steps
    trial, stack, run.trial, run.stack = run.trial, run.stack, None, []
    with run.state.apart(), run.keras.top_level(start) as after:
        run.execute(module.tree.body, frame)
    run.trial, run.stack, run.steps = trial, stack, steps
    if after[0].options != start.options and run.project.acts_on_import(path):
        run.keras.policy = after[0]
    return frame


def member(run: Run, module: ProjectModule, name: str, site: Site) -> Value | None:
    """An attribute of a module of the project, or None if it has none that can be seen."""
    inner = run.project.resolver.submodule(module.path, name)
    frame = None
    if inner is None or run.project.may_rebind(module.path, name):
        frame = globals_of(run, module.path)
    if frame is not None:
        value = frame.cells.get(name)
        if value is not None and value.items != [Deferred(module, name)]:
            return resolved(run, value.given(run.state.path), site)
    if inner is not None:
        return one(ProjectModule(inner))
    return from_stars(run, frame, name, site) if frame is not None else None


def resolved(run: Run, value: Value, site: Site) -> Value:
    """Look up the imported names among a value's possibilities."""
    for item, _ in value.options:
        if type(item) is Deferred or type(item) is Unrun:
            return value.map(partial(_force, run, site))
    return value


def _force(run: Run, site: Site, item: object) -> Value:
    if isinstance(item, Unrun):
        return definitions.force(run, item)
    if not isinstance(item, Deferred):
        return one(item)
    if item in run.resolving:
        return run.derived(item.module, item.name)
    run.resolving.add(item)
    found = member(run, item.module, item.name, site)
    run.resolving.discard(item)
    return found or run.derived(item.module, item.name)


def from_stars(run: Run, frame: Frame, name: str, site: Site) -> Value | None:
    for source in frame.stars:
        if isinstance(source, Api):
            item = Api(f"{source.path}.{name}", site, source.origin)
            if vocabulary.is_exported(item.name, item.symbol):
                return one(item)
        elif (wanted := Deferred(source, name)) not in run.resolving:
            run.resolving.add(wanted)
            found = member(run, source, name, site)
            run.resolving.discard(wanted)
            if found is not None:
                return found
    return None
