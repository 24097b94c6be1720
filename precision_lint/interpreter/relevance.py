"""Tells code that can matter to the framework from code that only computes something else.

Most of a large project reads data, parses configs and writes logs. A call into such code is not
followed if there is much of it and it is given nothing of the framework's.
"""

import ast
from collections.abc import Iterable
from typing import Literal, NamedTuple

from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Bound, Class, Function, Instance, within
from precision_lint.interpreter.values import Value, one
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module
from precision_lint.workspace.outline import Key

MUCH = 40
"""Statements, in the other functions of its module that a function calls."""


class Contents(NamedTuple):
    """Whether values hold something of the framework's and, if not, which code that leads there."""

    concerned: bool
    code: list[Function | Bound]


def form(function: Function) -> Literal["generator", "walk", "recursive", "short", "long"]:
    """A walk recurses by the type of what it is given, as through nested containers. For a short
    function, one statement with at most one call, a summary would cost more than a run.
    """
    node, module = function.node, function.closure.module
    called = syntax.calls_in(node)
    if "yield" in module.text and syntax.yields(node):  # The first test only saves time.
        return "generator"
    itself = [
        (*owner, function.name) for owner in ([("self",), ("cls",)] if function.owner else [()])
    ]
    if any(syntax.dotted(call.func) in itself for call in called):
        return "walk" if "isinstance" in map(syntax.called_name, called) else "recursive"
    body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
    code = [n for n in body if not isinstance(getattr(n, "value", None), ast.Constant)]
    return "short" if len(code) < 2 and len(called) < 2 else "long"


def is_related(vm: Machine, function: Function) -> bool:
    return function.key not in vm.role(function.closure.module).unrelated


def hooks(vm: Machine, cls: Class) -> list[Function]:
    """The methods of a class that lead to the framework."""
    latest = {method.name: method for owner in cls.lineage[::-1] for method in owner.methods}
    return [method for method in latest.values() if is_related(vm, method)]


def contents(vm: Machine, values: Iterable[Value]) -> Contents:
    code: list[Function | Bound] = []
    for item in within(values):
        if any(map(vm.framework.concerns, item.order if isinstance(item, Class) else [item])):
            return Contents(True, [])
        if isinstance(item, Function | Bound):
            if is_related(vm, item.function if isinstance(item, Bound) else item):
                code.append(item)
        elif isinstance(item, Instance) and item.cls is not None:
            wanted = (m for m in hooks(vm, item.cls) if m.name[0] != "_")
            code += [Bound(method, item) for method in wanted if method.binding == "function"]
    return Contents(False, code)


def may_set_up(vm: Machine, values: Iterable[Value]) -> bool:
    """Whether values hold code that leads to a setter."""
    for item in within(values):
        owner = getattr(item, "cls", item)
        lineage = owner.lineage if type(owner) is Class else []
        code: list[object] = [method for cls in lineage for method in cls.methods]
        for each in code or [item.function if isinstance(item, Bound) else item]:
            if type(each) is Function and each.key in vm.role(each.closure.module).setting:
                return True
    return False


def matters(vm: Machine, item: object) -> bool:
    found = contents(vm, [one(item)])
    return found.concerned or bool(found.code)


def reach(vm: Machine, function: Function) -> int:
    """How many statements of its module a function can call into."""
    module = function.closure.module
    if module.tree not in module.memo:
        module.memo[module.tree] = _calls(vm, module), {}
    graph, known = module.memo[module.tree]
    if function.key not in known:
        found, pending = set[Key](), [function.key]
        for key in pending:
            new = graph.get(key, (0, set()))[1] - found
            found |= new
            pending += new
        known[function.key] = sum(graph[key][0] for key in found - {function.key})
    return int(known[function.key])


def _calls(vm: Machine, module: Module) -> dict[Key, tuple[int, set[Key]]]:
    """The size of each function of a module, and those that it names."""
    sizes = {}
    for top in module.tree.body:
        owner = top.name if isinstance(top, ast.ClassDef) else ""
        for node in top.body if isinstance(top, ast.ClassDef) else [top]:
            if isinstance(node, ast.FunctionDef):
                statements = list(node.body)
                for statement in statements:
                    statements += syntax.inner_statements(statement)
                sizes[owner, node.name] = len(statements)
    named = dict(vm.workspace.outline(module.path).definitions)
    return {
        key: (
            size,
            {(o, n.lstrip(".")) for n in named.get(key, "").split() for o in (key[0], "")}
            & sizes.keys(),
        )
        for key, size in sizes.items()
    }
