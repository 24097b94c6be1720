"""Runs a module as a script, then each of its functions that the script did not call."""

from __future__ import annotations

import ast

from precision_lint.analysis import calls
from precision_lint.analysis.facts import Episode, Facts, Reference
from precision_lint.analysis.modules import Module, Site
from precision_lint.analysis.objects import Args, Class, Frame, Function, Instance
from precision_lint.analysis.project import Project
from precision_lint.analysis.run import Run
from precision_lint.analysis.values import ALWAYS, NONE, Unknown, Value, const, one, unknown

_SET_UP = ("setUpClass", "setUp", "setup_method", "build")


def explore(facts: Facts, module: Module) -> None:
    run = Run(facts, module)
    script = run.episode
    facts.episodes.append(script)
    frame = run.frames[module.path] = Frame(module, run.state.cells())
    frame.cells["__name__"] = const("__main__")
    run.execute(module.tree.body, frame)
    run.keras.finish()
    run.keras.forget_default()
    everything = _runs_everything(run, script)
    while pending := _pending(run, everything):
        for function in pending:
            if function.node not in run.entered:
                with run.state.undone():
                    _rehearse(run, script, function)
                run.entered.add(function.node)
    facts.loaded[module.path] = list(run.frames)


def _runs_everything(run: Run, script: Episode) -> bool:
    """Whether any function may hold a finding, and not only those that mention precision."""
    stale = any(isinstance(event, Reference) for event in script.events)
    return stale or run.keras.is_half() or run.project.is_legacy(run.module.path)


def sets_policy_on_import(project: Project, module: Module) -> bool:
    run = Run(Facts(project), module)
    before = run.keras.policy.items
    frame = run.frames[module.path] = Frame(module, run.state.cells())
    frame.cells["__name__"] = const(module.path.stem)
    try:
        run.execute(module.tree.body, frame)
    except Exception:  # The module's own run reports this.
        return True
    return run.keras.policy.items != before


def _pending(run: Run, everything: bool) -> list[Function]:
    """The functions still to run, those that nothing in the module mentions first."""
    module = run.module
    waiting = [
        function
        for node, function in run.defined.items()
        if node not in run.entered
        and (everything or run.project.is_warm(module, node, loosely=True))
    ]
    if not everything:
        warmth = run.project.warmth
        waiting = [f for f in waiting if not warmth.is_only_a_link(module, _outer_name(f))]
    if run.dead and everything:
        waiting = [function for function in waiting if not _only_for_old_versions(run, function)]
    return sorted(waiting, key=lambda f: module.text.count(getattr(f.node, "name", "lambda")) > 1)


def _outer_name(function: Function) -> str:
    return getattr(function.owner.site.node if function.owner else function.node, "name", "")


def _only_for_old_versions(run: Run, function: Function) -> bool:
    name = getattr(function.node, "name", None)
    dead = set(run.dead)
    uses = [
        Site(run.module, node)
        for node in run.module.parents
        if name and name in (getattr(node, "id", None), getattr(node, "attr", None))
    ]
    return bool(uses) and all(dead.intersection([u.node, *u.ancestors()]) for u in uses)


def _begin(run: Run, script: Episode, function: Function) -> None:
    run.episode = Episode(run.module, function.closure.module.place(function.node), script)
    run.facts.episodes.append(run.episode)
    run.earlier_steps += run.steps
    run.steps = 0


def _rehearse(run: Run, script: Episode, function: Function) -> None:
    """Call a function with unknown arguments, or all the uncalled methods of its class."""
    cls = function.owner
    if cls is None or function.kind == "staticmethod":
        _begin(run, script, function)
        calls.enter(run, function, Args(more=True))
        run.keras.finish()
        return
    initializer = (cls.find("__init__") or NONE).only(Function)
    _begin(run, script, initializer or function)
    run.rehearsing = True
    made = calls.instantiate(run, cls, Args(more=True), cls.site)
    run.rehearsing = False
    instance = made.only(Instance)
    assert instance is not None
    run.keras.finish(rehearsed=instance)
    for name in _SET_UP:
        method = (cls.find(name) or NONE).only(Function)
        if method is not None:
            _call_method(run, method, instance, cls)
    prepared = run.episode
    for method in _methods(run, script, cls, function):
        if method.node not in run.entered:
            _begin(run, prepared, method)
            _maybe(run, method, instance, cls)


def _methods(run: Run, script: Episode, cls: Class, first: Function) -> list[Function]:
    """Those that store on `self` come first, so that the others find what was stored."""
    own = [f for f in run.defined.values() if f.owner is not None and f.owner.site == cls.site]
    if not _runs_everything(run, script):
        own = [
            f for f in own if f is first or run.project.is_warm(run.module, f.node, loosely=True)
        ]

    def rank(method: Function) -> tuple[bool, bool]:
        source = run.module.text
        is_called = f".{getattr(method.node, 'name', '')}(" in source
        stores = any(
            isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            for node in ast.walk(method.node)
        )
        return is_called, not stores

    return sorted(own, key=rank)


def _maybe(run: Run, method: Function, instance: Instance, cls: Class) -> None:
    """Run a method that may or may not have been called before the next one."""
    policy = run.keras.policy

    def body() -> Value:
        _call_method(run, method, instance, cls)
        run.keras.finish()
        return NONE

    called = Unknown()
    arms = [([frozenset({(called, True)})], body), ([frozenset({(called, False)})], lambda: NONE)]
    run.state.fork(arms)
    run.state.path = ALWAYS
    run.keras.policy = policy


def _call_method(run: Run, method: Function, instance: Instance, cls: Class) -> None:
    if run.keras.rehearse(instance, getattr(method.node, "name", "")):
        run.entered.add(method.node)
        return
    receiver = {"classmethod": one(cls), "staticmethod": unknown()}.get(method.kind, one(instance))
    calls.enter(run, method, Args([receiver], more=True))
