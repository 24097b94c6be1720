"""Bounds how much of other files the set-up pass of one script walks.

Ten scripts that call the same `main()` would cost ten times the code beneath it. So the scripts of
a project share an allowance. One that has used its part still follows all that handles a policy, an
optimizer or a scaler, and no longer follows how models are put together. The dtype pass checks
those models anyway, under the modes of the project.
"""

from collections.abc import Hashable

from precision_lint.interpreter import relevance
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Args, Function, within
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import Value, unknown
from precision_lint.workspace.modules import Module, Site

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
        map(vm.framework.is_of_set_up, within(values))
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
