"""Follows calls into the project's functions and classes."""

import ast
from collections.abc import Callable
from functools import partial

from precision_lint.interpreter import (
    assignments,
    attributes,
    budgets,
    containers,
    contexts,
    instances,
    reflection,
    relevance,
    stdlib,
)
from precision_lint.interpreter.events import Walked
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Bound,
    Class,
    Frame,
    Function,
    Generator,
    Instance,
    Mapping,
    Method,
    Namespace,
    Partial,
    Seq,
    present_or,
)
from precision_lint.interpreter.reasons import UNMODELLED, Reason, Why
from precision_lint.interpreter.values import (
    NEVER,
    NONE,
    Condition,
    Const,
    Number,
    Overflow,
    Unknown,
    Value,
    either,
    one,
    unknown,
)
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

MAX_DEPTH = 150
_REPEATABLE = frozenset({"get", "lower", "upper", "strip", "startswith", "endswith"})
"""Methods of an unknown object that give the same answer each time."""


def call(vm: Machine, args: Args, site: Site, callee: object) -> Value:
    result = None
    if isinstance(callee, Api):
        result = stdlib.function(vm, callee, args, site) or vm.framework.call(callee, args, site)
    elif isinstance(callee, Function):
        result = follow(vm, callee, args, site)
    elif isinstance(callee, Bound):
        whose = callee.receiver if isinstance(callee.receiver, Value) else one(callee.receiver)
        result = follow(vm, callee.function, args.after(whose), site)
    elif isinstance(callee, Class):
        result = instances.instantiate(vm, callee, args, site)
    elif isinstance(callee, Partial):
        merged = {**callee.args.keywords, **args.keywords}
        more = args.more or callee.args.more
        given = Args([*callee.args.positional, *args.positional], merged, more)
        given.bound_at = callee.site
        result = vm.call(callee.function, given, site)
    elif isinstance(callee, Method):
        receiver, name = callee
        if isinstance(receiver, Seq | Mapping):
            return containers.method(vm, receiver, name, args, site)
        if isinstance(receiver, Namespace):
            return reflection.namespace_method(vm, receiver, name, args, site)
        result = stdlib.method(vm, callee, args) or vm.framework.call(callee, args, site)
    elif isinstance(callee, Instance) and callee.cls and callee.cls.find("__call__"):
        result = vm.call_method(callee, "__call__", args, site)
    elif isinstance(callee, Overflow):
        result = vm.overflowed(callee, site)
    elif not isinstance(callee, Const):
        result = vm.framework.call(callee, args, site)
    return result or out_of_sight(vm, callee, args, site)


def grouped(callee: Value) -> Value:
    """The same method of several objects is run once, on any of them."""
    receivers: dict[Function, list[tuple[object, Condition]]] = {}
    for method, condition in callee.cases(Bound):
        receivers.setdefault(method.function, []).append((method.receiver, condition))
    merged = {f: Bound(f, Value(tuple(each))) for f, each in receivers.items() if len(each) > 2}
    return Value(
        tuple(
            [(merged.get(i.function, i) if type(i) is Bound else i, c) for i, c in callee.options]
        )
    )


def out_of_sight(vm: Machine, callee: object, args: Args, site: Site) -> Value:
    """Code that cannot be seen may call the functions that it is given, and keep the rest."""
    if isinstance(callee, Unknown) and callee.label in _REPEATABLE:
        given = tuple(value.only(Const) for value in args.values())
        if None not in given:
            return stdlib.or_default(vm, callee.derive(("called with", given)), args)
    reason = callee.reason if isinstance(callee, Unknown) else UNMODELLED
    if isinstance(callee, Api):
        reason = Reason(Why.OUTSIDE, site, callee.name)
    elif reason is UNMODELLED:
        label = callee.label if isinstance(callee, Unknown) else getattr(callee, "name", "")
        reason = Reason(Why.UNSEEN, site, label if isinstance(label, str) else "")
    values = args.values()
    for value in values if not vm.decorating else ():
        for item, _ in value.options:
            if isinstance(item, Function | Bound | Partial):
                if vm.watched or relevance.matters(vm, item):
                    vm.escape([vm.call(one(item), Args(more=True), site)], reason, site)
            elif isinstance(item, Generator):
                vm.escape([item.values()], reason, site)
    vm.escape(values, reason, site)
    return vm.framework.unseen(args, unknown(reason))


def follow(vm: Machine, function: Function, args: Args, site: Site) -> Value:
    module = function.closure.module
    if vm.dry_run and not relevance.is_tried(vm, vm.dry_run, function, args):
        return unknown()
    form = relevance.shape(function)
    if module is vm.recording.home:
        vm.recording.ran.add(function.site)
    recurses = form.is_recursive
    # A method or closure that is entered again through other code is working on something else.
    again = not recurses and bool(function.owner or function.closure.parent)
    if vm.stack.count(function.site) > again or len(vm.stack) > MAX_DEPTH:
        return vm.stop_short(Why.RECURSION, site, args.values())
    if vm.recording.is_exhausted:
        return vm.stop_short(Why.WORK, site, args.values())
    if function.contract is not None:
        vm.framework.call(function.contract, args, site)
    if function.remembers is not None and relevance.is_related(vm, function):
        key = tuple(value.only(object) for value in args.values())
        if key not in function.remembers or None in key:
            vm.needs_context()
            vm.state.write(function.remembers, key, enter(vm, function, args))
        return function.remembers[key]
    if form.is_generator:
        vm.recording.ran.add(function.site)
        made = Generator(partial(enter, vm, function, args))
        vm.recording.generators.append(made)
        return one(made)
    route = relevance.route(vm, function, args, site)
    if route == "skip":
        vm.recording.ran.add(function.site)
        return _skipped(vm, function, args, site)
    if budgets.stops(vm, function, args):
        vm.recording.ran.add(function.site)
        for item in (item for value in args.values() for item in value.of(Instance)):
            attributes.forget(vm, item, Reason(Why.WORK, site))
        return budgets.refused(vm, args, site)
    if recurses:  # The one call that is followed stands for those at every depth.
        named = {name: _any_depth(value) for name, value in args.keywords.items()}
        args = Args([*map(_any_depth, args.positional)], named, args.more)
    bound = args.after(one(function)) if route == "summary" else None
    if bound and (result := vm.summarised(_entered, bound, site, module)):
        return result
    vm.asides += route == "aside"
    walk = partial(enter, vm, function, args)
    result = walk() if module is vm.watched else budgets.walked(vm, function, args, site, walk)
    vm.asides -= route == "aside"
    return result


def _any_depth(value: Value) -> Value:
    return unknown() if type(value.literal()) is int else value


def _skipped(vm: Machine, function: Function, args: Args, site: Site) -> Value:
    """It may change what it is given, and call the code in that."""
    reason = Reason(Why.UNRELATED, site, function.name)
    if vm.decorating:
        return unknown(reason)
    if vm.is_in_layer:
        for item in args.first().of(Instance) if function.owner else ():
            stored = relevance.attributes_stored(vm, item.cls, function) if item.cls else ()
            attributes.forget_named(vm, item, stored, reason)
        return unknown(reason)
    is_walk = relevance.shape(function).is_recursive
    code = [] if is_walk else relevance.given(vm, function, args).code
    for callee in dict.fromkeys(code):
        if (callee.function if isinstance(callee, Bound) else callee).site not in vm.stack:
            vm.call(one(callee), Args(more=True), site)
    for value in args.values():
        for item in value.of(Instance):
            attributes.forget(vm, item, reason)
    return unknown(reason)


def _entered(vm: Machine, args: Args) -> Value:
    function = args.positional[0].of(Function)[0]
    vm.recording.shape = vm.recording.shape or relevance.shape(function)
    return enter(vm, function, args.rest())


def enter(
    vm: Machine, function: Function, args: Args, on_yield: Callable[[Value], None] | None = None
) -> Value:
    """Run a function's body."""
    state, node, path = vm.state, function.node, vm.state.path
    exits = state.open()
    frame = Frame(function.closure.module, state.cells(), function.closure)
    frame.function, frame.exits, frame.on_yield = function, exits, on_yield
    vm.recording.modules.add(frame.module)
    vm.recording.ran.add(function.site)
    modes = vm.framework.modes() if NEVER not in path and vm.dry_run is None else None
    if modes is not None:
        vm.recording.entered.add(function.site)
        frame.tensors = {} if modes and vm.framework.inside_layer() and not vm.building else None
    _bind(vm, function, args, frame)
    vm.stack.append(function.site)
    caller, vm.frame = vm.frame, frame
    if isinstance(node, ast.Lambda):
        state.leave(exits, vm.evaluate(node.body, frame))
    elif contexts.run_decorated(vm, node, frame):
        state.leave(exits, NONE, skip=None if frame.captured else frame.cells)
    vm.stack.pop()
    vm.frame = caller
    result = state.close(exits)
    state.path = path
    if modes and function.closure.parent is None and (frame.tensors or _is_listed(vm, function)):
        counts = len(frame.tensors or ()), sum((frame.tensors or {}).values())
        vm.observe(
            Walked(function.site, function.key, modes, not vm.recording.is_exhausted, *counts)
        )
    return result or unknown()


def _is_listed(vm: Machine, function: Function) -> bool:
    """Whether it would be checked on its own, if nothing called it."""
    return function.key in vm.group.layers.get(function.closure.module.path, ())


def _bind(vm: Machine, function: Function, args: Args, frame: Frame) -> None:
    spec = function.node.args
    named = [*spec.posonlyargs, *spec.args]
    keywords = dict(args.keywords)
    written = dict(zip(named[::-1], spec.defaults[::-1], strict=False))
    written |= {p: d for p, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d}

    def fallback(parameter: ast.arg, surely: bool) -> Value:
        if function.defaults is not None:
            default = function.defaults.get(parameter.arg)
        else:
            node = written.get(parameter)
            default = vm.evaluate(node, function.closure) if node else None
        if default is not None and surely:
            return default
        missing = unknown(Reason(Why.ARGUMENT, frame.module.sites[parameter], parameter.arg))
        is_number = default is not None and isinstance(default.literal(), float)
        if is_number and syntax.variable_name(parameter.annotation) == "float" and not vm.building:
            missing = one(Number(float))
        if default is not None and vm.building:
            if parameter.arg.endswith("_dtype"):
                return missing  # Whoever runs it in another precision is meant to say so here.
            if default.has(Api, Class, Function, Partial):
                return default  # A layer is checked with its usual parts.
            if parameter.arg.endswith(("dtype", "_layer")):
                return default  # Otherwise what its parts compute would not be known.
        plain = default and default.literal()
        dull = plain is None or (isinstance(plain, int | float) and 1e-6 < abs(plain or 1) <= 256)
        return missing if default is None or dull else either([default, missing])

    for index, parameter in enumerate([*named, *spec.kwonlyargs]):
        if index < min(len(named), len(args.positional)):
            value = args.positional[index]
        elif parameter.arg in keywords:
            value = keywords.pop(parameter.arg)
            if len(value.options) > 1 or not isinstance(value.options[0][0], Const):
                value = present_or(value, lambda p=parameter: fallback(p, True))  # type: ignore[misc]
        else:
            value = fallback(parameter, not args.more and parameter.arg not in args.unknown)
        frame.cells[parameter.arg] = value
        if frame.module is vm.watched:
            assignments.watch(vm, parameter, value, frame)
    if spec.vararg is not None:
        more = [containers.element_of(vm, each) for each in args.unpacked] or [unknown()]
        rest = [*args.positional[len(named) :], *(more if args.more else [])]
        frame.cells[spec.vararg.arg] = vm.sequence(rest, tuple, exact=not args.more)
    if spec.kwarg is not None:
        frame.cells[spec.kwarg.arg] = containers.dictionary(vm, Args((), keywords, args.more))
