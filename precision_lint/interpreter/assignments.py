"""Assigns to names, attributes, subscripts and tuples of those."""

import ast

from precision_lint.interpreter import attributes, containers, scopes
from precision_lint.interpreter.events import Assigned
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Frame, Namespace, Seq
from precision_lint.interpreter.values import Value, const, one, unknown


def assign(vm: Machine, target: ast.expr, value: Value, frame: Frame) -> None:
    if isinstance(target, ast.Tuple | ast.List):
        after_star = False
        for index, part in enumerate(target.elts):
            if isinstance(part, ast.Starred):
                after_star = True
                rest = vm.sequence([containers.element_of(vm, value)], exact=False)
                assign(vm, part.value, rest, frame)
            else:
                position = index - len(target.elts) if after_star else index
                found = containers.item(vm, value, const(position))
                assign(vm, part, found if found.options else unknown(), frame)
        return
    if frame.module is vm.watched:
        watch(vm, target, value, frame)
    if frame.tensors is not None and (known := vm.framework.has_known_dtype(value)) is not None:
        frame.tensors[target] = known and frame.tensors.get(target, True)
    if isinstance(target, ast.Name):
        scopes.bind(vm, target.id, value, frame)
    elif isinstance(target, ast.Attribute):
        receiver = vm.evaluate(target.value, frame)
        attributes.store(vm, receiver, target.attr, value, frame.module.sites[target])
    elif isinstance(target, ast.Subscript):
        receiver, key = vm.evaluate(target.value, frame), vm.evaluate(target.slice, frame)
        site = frame.module.sites[target]
        if isinstance(target.slice, ast.Slice) and receiver.only(Seq) is not None:
            containers.store_item(vm, receiver, key, containers.element_of(vm, value), site)
        elif table := receiver.only(Namespace):
            attributes.store_named(vm, one(table.owner), key, value, site)
        else:
            vm.framework.indexed(receiver, key, value, site)
            containers.store_item(vm, receiver, key, value, site)


def watch(vm: Machine, node: ast.AST, value: Value, frame: Frame) -> None:
    for description in vm.framework.describe(value.given(vm.state.path)):
        vm.observe(Assigned(frame.module.sites[node], description))
