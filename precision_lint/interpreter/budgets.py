"""Bounds how often a function is walked again, and how much of other files one script walks."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import partial

from precision_lint.interpreter import relevance
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Class,
    Function,
    Instance,
    Mapping,
    Seq,
    within,
)
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import (
    NEVER,
    NONE,
    Const,
    Number,
    Value,
    join,
    number_kind,
    one,
    unknown,
)
from precision_lint.workspace.modules import Module, Site

FREE_WALKS = 3
"""In a layer, a small function is walked this often before its results are used again."""
REPEATS_PER_WALK, FREE_REPEATS = 1, 4_000
"""Further walks may evaluate this many expressions for each of the first walks, and then some."""


def walked(
    vm: Machine, function: Function, args: Args, site: Site, walk: Callable[[], Value]
) -> Value:
    recording, key = vm.recording, (function.node, NEVER in vm.state.path, vm.dry_run is None)
    is_first = key not in recording.repeats
    earlier = recording.repeats.setdefault(key, [])
    can_reuse = function.name not in ("__init__", "__post_init__")
    free_walks: float = 1
    if relevance.shape(function).is_small:  # Outside a layer, its result may be a setting.
        free_walks = FREE_WALKS if vm.is_in_layer else math.inf
    is_spent = recording.repeated > REPEATS_PER_WALK * recording.fresh + FREE_REPEATS
    is_spent |= function.closure.module is not recording.home and is_used_up(vm, 2)
    outline = _outline_of_call(vm, args) if can_reuse else None
    has_had_its_walks = can_reuse and (is_spent or len(earlier) >= free_walks)
    if has_had_its_walks and (alike := [result for other, result in earlier if other == outline]):
        vm.framework.unseen(Args(), NONE)  # It may have computed in half precision.
        return join(alike).given(vm.state.path).map(partial(_without_constants, vm))
    if is_spent and not is_first:
        return vm.stop_short(Why.WORK, site, args.values())

    events, before = vm.notable, recording.work - recording.fresh - recording.repeated
    result = walk()
    own = recording.work - recording.fresh - recording.repeated - before
    if is_first:
        recording.fresh += own
    else:
        recording.repeated += own
    if can_reuse and vm.notable == events and not recording.is_exhausted:
        earlier.append((outline, _in_each_mode(vm, result)))
    return result


def _without_constants(vm: Machine, item: object) -> Value:
    """A number or a text that one call returned may have come from an argument of its own."""
    if type(item) is not Const or item.value is None or vm.framework.is_relevant(item):
        return one(item)
    kind = number_kind(item)
    return one(Number(kind)) if kind else unknown()


def _outline_of_call(vm: Machine, args: Args) -> Hashable:
    return _outline(vm, vm.settings.values(), 0), *(_outline(vm, [v], 2) for v in args.values())


def _outline(vm: Machine, values: Iterable[Value], depth: int) -> Hashable:
    found: set[Hashable] = set()
    for value in values:
        for item in value.given(vm.state.path).live:
            if isinstance(item, Seq | Mapping):
                found.add(_outline(vm, item.contents(), depth - 1) if depth else None)
            elif type(item) is Function:
                found.add(item.node)
            elif vm.framework.is_relevant(item):
                found.add(vm.framework.repeat_key(item))
            elif isinstance(item, Instance):
                found.add(item.cls)
            elif type(item) in (Api, Class) or vm.framework.fixpoint_key(item):
                found.add(vm.framework.repeat_key(item))
            elif type(item) is Const and isinstance(item.value, bool):
                found.add(item)
    return frozenset(found - {None})


def _in_each_mode(vm: Machine, result: Value) -> Value:
    """Of the conditions of a result, those hold for a later call too on which the settings hang."""
    modes = {q for value in vm.settings.values() for _, c in value.options for q, _ in c}
    live = [option for option in result.options if NEVER not in option[1]] or result.options
    return Value(tuple([(item, frozenset([a for a in c if a[0] in modes])) for item, c in live]))


BYTES_PER_EXPRESSION = 64


def is_used_up(vm: Machine, times: int = 1) -> bool:
    recording = vm.recording
    return recording.earlier_work + recording.work > times * recording.allowance


def stops(vm: Machine, function: Function, args: Args) -> bool:
    """A layer that has been entered, or begun, is finished."""
    if not is_used_up(vm) or function.closure.module is vm.recording.home or vm.building:
        return False
    if vm.framework.inside_layer():
        return function.name == vm.vocabulary.hooks[0]
    values = relevance.reachable(vm, function, args)
    return not relevance.handles_set_up(vm, function) and not any(
        map(vm.framework.is_set_up_object, within(values))
    )


def pays_for(vm: Machine, key: Hashable, home: Module) -> bool:
    """Charge for the summary of a layer, by the size of its file. It may be cached, so what it
    really costs would make the findings depend on the order of the work.
    """
    recording = vm.recording
    if home is recording.home or key in recording.paid_for or recording.kind != "entry":
        return True
    if is_used_up(vm, 2):
        return False
    recording.paid_for.add(key)
    recording.earlier_work += vm.workspace.outline(home.path).size // BYTES_PER_EXPRESSION
    return True


def refused(vm: Machine, args: Args, site: Site) -> Value:
    """The result of a call that is not followed."""
    reason = Reason(Why.WORK, site)
    vm.escape(args.values(), reason, site)
    return vm.framework.unseen(args, unknown(reason))
