"""Follows calls into the project's functions and classes."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from precision_lint.analysis import budget, containers, definitions, reflection, stdlib
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import (
    Api,
    Args,
    Bound,
    Class,
    Frame,
    Function,
    Instance,
    Mapping,
    Method,
    Partial,
    Seq,
    present_or,
    sequence,
)
from precision_lint.analysis.values import NEVER, NONE, Const, Unknown, Value, either, one, unknown

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


_REPEATABLE = frozenset({"get", "lower", "upper", "strip", "startswith", "endswith"})
"""Methods of an unknown object that give the same answer each time."""


def call(run: Run, callee: object, args: Args, site: Site) -> Value:
    result = None
    if isinstance(callee, Function):
        result = follow(run, callee, args, site)
    elif isinstance(callee, Bound):
        result = follow(run, callee.function, args.after(one(callee.receiver)), site)
    elif isinstance(callee, Class):
        result = instantiate(run, callee, args, site)
    elif isinstance(callee, Partial):
        merged = {**callee.args.keywords, **args.keywords}
        given = Args([*callee.args.positional, *args.positional], merged, args.more)
        given.bound_at = callee.site
        result = run.call(callee.function, given, site)
    elif isinstance(callee, Api):
        result = stdlib.function(run, callee, args, site) or run.keras.call(callee, args, site)
    elif isinstance(callee, Method):
        if isinstance(callee.receiver, Seq | Mapping):
            return containers.method(run, callee.receiver, callee.name, args)
        result = stdlib.method(run, callee, args) or run.keras.method(callee, args, site)
    elif isinstance(callee, Instance) and callee.cls and callee.cls.find("__call__"):
        result = run.call(run.attribute(one(callee), "__call__", site), args, site)
    elif (owner := reflection.owner_of_updated_dict(callee)) is not None:
        result = reflection.update_attributes(run, owner, args, site)
    elif not isinstance(callee, Const):
        result = run.keras.call_object(callee, args, site)
    return result or out_of_sight(run, callee, args, site)


def out_of_sight(run: Run, callee: object, args: Args, site: Site) -> Value:
    """Code that cannot be seen may call the functions that it is given."""
    if isinstance(callee, Unknown) and callee.label in _REPEATABLE:
        given = tuple(value.only(Const) for value in args.values())
        if None not in given:
            return run.derived(callee, ("called with", given))
    for value in args.values():
        for item, _ in value.options:
            if isinstance(item, Api) and item.origin is not None:
                run.facts.escaped.add(item.origin)
            elif isinstance(item, Function | Bound | Partial) and not isinstance(callee, Function):
                run.call(one(item), Args(more=True), site)
    return run.keras.out_of_sight(callee, args, site)


def follow(run: Run, function: Function, args: Args, site: Site) -> Value | None:
    if not budget.allows(run, function, args, site):
        run.episode.unfollowed.add(function.closure.module.path)
        return None
    if NEVER not in run.state.path and run.trial is None and not run.rehearsing:
        run.facts.called.add(function.closure.module.place(function.node))
    return enter(run, function, args)


def enter(run: Run, function: Function, args: Args) -> Value:
    """Run a function's body."""
    state, node = run.state, function.node
    if NEVER not in state.path and run.trial is None:
        run.entered.add(node)
    path, rehearsing, run.rehearsing = state.path, run.rehearsing, False
    exits = state.open()
    frame = Frame(function.closure.module, state.cells(), function.closure)
    frame.function, frame.exits = function, exits
    _bind(run, function, args, frame)
    run.stack.append(node)
    if isinstance(node, ast.Lambda):
        state.leave(exits, run.evaluate(node.body, frame))
    elif run.execute(node.body, frame):
        state.leave(exits, NONE, skip=None if frame.captured else frame.cells)
    run.stack.pop()
    result = state.close(exits)
    state.path, run.rehearsing = path, rehearsing
    if frame.yielded is not None:
        return one(frame.yielded)
    return result or unknown()


def _bind(run: Run, function: Function, args: Args, frame: Frame) -> None:
    spec = function.node.args
    named = [*spec.posonlyargs, *spec.args]
    keywords = dict(args.keywords)
    defaults = definitions.evaluate_defaults(run, function, function.closure)
    for index, parameter in enumerate([*named, *spec.kwonlyargs]):
        name = parameter.arg
        default = defaults.get(name)
        if index < min(len(named), len(args.positional)):
            value = args.positional[index]
        elif name in keywords:
            value = present_or(keywords.pop(name), default or unknown())
        elif default is None:
            value = unknown()
        else:
            value = either([default, unknown()]) if args.more else default
        frame.cells[name] = value
    if spec.vararg is not None:
        rest = [*args.positional[len(named) :], *([unknown()] if args.more else [])]
        frame.cells[spec.vararg.arg] = sequence(run, rest, tuple, exact=not args.more)
    if spec.kwarg is not None:
        frame.cells[spec.kwarg.arg] = containers.dictionary(run, Args((), keywords, args.more))


def instantiate(run: Run, cls: Class, args: Args, site: Site) -> Value:
    made = run.keras.allocate(cls, site) or Instance(run.state.cells(), cls)
    if cls.fields is not None and cls.find("__init__") is None:
        for position, name in enumerate(cls.fields):
            value = args.get(position, name)
            if value is None and args.more:
                value = either([cls.find(name) or unknown(), unknown()])
            if value is not None:
                made.cells[name] = value
        if cls.find("__post_init__"):
            run.call(run.attribute(one(made), "__post_init__", site), Args(), site)
    elif cls.find("__init__"):
        run.call(run.attribute(one(made), "__init__", site), args, site)
    else:
        run.keras.method(Method(made, "__init__"), args, site)
    return one(made)
