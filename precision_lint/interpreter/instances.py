"""Makes instances of the project's classes.

A layer's constructor is put off, and the layer stays *pending*. Until something reads or stores one
of its attributes, its class and its arguments describe it whole, so a call of it has a small key:

    self.attention = Attention(width)    nothing is run
    self.attention(x)                    a summary, which constructs a copy and calls that
    self.attention.scale                 now the constructor runs
"""

import ast

from precision_lint.interpreter import blurring, budgets, keys, relevance
from precision_lint.interpreter.machine import Machine, NeedsContext
from precision_lint.interpreter.modes import Modes
from precision_lint.interpreter.objects import Args, Class, Instance, Method, Pending
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import ALWAYS, Value, either, one, unknown
from precision_lint.workspace.modules import Site


def instantiate(vm: Machine, cls: Class, args: Args, site: Site) -> Value:
    if own := vm.framework.stand_in(cls, args, site):
        return one(own)
    made = vm.framework.allocate(cls, site)
    if made is None and relevance.is_bookkeeping(vm, cls, args, site):
        return unknown(Reason(Why.UNRELATED, site, cls.site.node_as(ast.ClassDef).name))
    made = made or Instance(vm.state.cells(), cls)
    is_layer = vm.framework.is_layer(made)
    if is_layer and (vm.is_in_layer or vm.recording.in_layer) and not vm.watched:
        args = blurring.blurred(vm, cls, args)
    if is_layer and _can_wait(vm, cls, args):
        made.pending = Pending(args, vm.framework.made_under(made, args))
    else:
        _construct(vm, made, args, site)
    vm.framework.constructed(one(made), site)
    return one(made)


def _can_wait(vm: Machine, cls: Class, args: Args) -> bool:
    """A constructor that sets precision up, or is given an optimizer, must run in its turn."""
    if cls.is_local or any(part.site.module is vm.watched for part in cls.lineage):
        return False
    if any(relevance.sets_up_when_made(vm, part) for part in cls.lineage):
        return False
    try:
        keys.Describer(vm, Modes(), exact=False).args(args)
    except NeedsContext:
        return False
    return True


def complete(vm: Machine, made: Instance) -> None:
    """Run a pending constructor, as if at the time when the instance was made."""
    pending, state = made.pending, vm.state
    if pending is None or made.cls is None:
        return
    is_foreign = made.cls.site.module is not vm.recording.home
    if is_foreign and budgets.is_used_up(vm) and not vm.building:
        return
    made.pending = None
    saved = vm.settings, vm.dry_run, state.path, state.floor, made.cells.born
    vm.settings = state.cells()
    vm.settings.update(saved[0])
    vm.settings.update(pending.settings)
    # What it stores must outlast whichever branch happens to need it first.
    made.cells.born = state.floor = state.clock = state.clock + 1
    vm.dry_run, state.path = None, ALWAYS
    try:
        vm.framework.completing(made)
        _construct(vm, made, pending.args, made.cls.site)
    finally:
        vm.settings, vm.dry_run, state.path, state.floor, made.cells.born = saved


def _construct(vm: Machine, made: Instance, args: Args, site: Site) -> None:
    cls = made.cls
    assert cls is not None
    initializer = cls.find("__init__")
    if cls.fields is not None and initializer is None:
        for position, name in enumerate(cls.fields):
            value = args.get(position, name)
            if value is None and args.more:
                value = either([cls.find(name) or unknown(), unknown()])
            if value is not None:
                made.cells[name] = value
        initializer, args = cls.find("__post_init__"), Args()
    elif initializer is None:
        vm.framework.call(Method(made, "__init__"), args, site)
    if initializer is not None:
        outer = vm.building, vm.asides
        if vm.framework.is_layer(made):
            vm.building, vm.asides = True, 0
        vm.call(initializer, args.after(one(made)), site)
        vm.building, vm.asides = outer
