"""Runs `def`, `lambda` and `class`."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from precision_lint.analysis import scopes
from precision_lint.analysis.objects import (
    Api,
    Args,
    Bound,
    Class,
    Deferred,
    Frame,
    Function,
    FunctionNode,
    ProjectModule,
    Unrun,
)
from precision_lint.analysis.values import Value, one, unknown

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

_KINDS = {
    "staticmethod": "staticmethod",
    "classmethod": "classmethod",
    "property": "property",
    "cached_property": "property",
    "abstractproperty": "property",
}


def annotation(run: Run, node: ast.expr | None, frame: Frame) -> None:
    if node is not None and frame.module is run.module:
        run.evaluate(node, frame)


def closure(run: Run, node: FunctionNode, frame: Frame) -> Function:
    scope = frame.parent if frame.is_class and frame.parent else frame
    scope.captured = True
    made = Function(node, scope)
    if (
        frame.module is run.module
        or frame.function is not None
        or (frame.is_class and _names_a_default(node))
    ):
        evaluate_defaults(run, made, frame)
    if frame.module is run.module and run.trial is None:
        run.defined.setdefault(node, made)
    return made


def _names_a_default(node: FunctionNode) -> bool:
    return any(isinstance(default, ast.Name) for default in node.args.defaults)


def evaluate_defaults(run: Run, function: Function, frame: Frame) -> dict[str, Value]:
    """In a module that is only imported, this waits until the function is called."""
    if function.defaults is None:
        spec = function.node.args
        positional = [*spec.posonlyargs, *spec.args]
        named = [*positional[len(positional) - len(spec.defaults) :], *spec.kwonlyargs]
        pairs = zip(named, [*spec.defaults, *spec.kw_defaults], strict=True)
        function.defaults = {}
        for parameter, default in pairs:
            if default is not None:
                function.defaults[parameter.arg] = run.evaluate(default, frame)
    return function.defaults


def function(run: Run, node: ast.FunctionDef | ast.AsyncFunctionDef, frame: Frame) -> bool:
    made = closure(run, node, frame)
    if frame.module is run.module:
        for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
            annotation(run, parameter.annotation, frame)
        annotation(run, node.returns, frame)
    for decorator in node.decorator_list:
        if isinstance(decorator, ast.Attribute) and decorator.attr in ("setter", "deleter"):
            return True
    for name in _decorate(run, node, one(made), frame):
        made.kind = _KINDS.get(name, made.kind)
    scopes.bind(run, node.name, one(made), frame)
    return True


def klass(run: Run, node: ast.ClassDef, frame: Frame) -> bool:
    imported = frame.module is not run.module and frame.parent is None
    if imported and not any(_registers(run, d, frame) for d in node.decorator_list):
        scopes.bind(run, node.name, one(Unrun(node, frame)), frame)
    else:
        scopes.bind(run, node.name, _class(run, node, frame), frame)
    return True


def field(run: Run, default: ast.expr, frame: Frame) -> Value:
    """A field's default. Configs nest deeply, and a run reads few of their fields."""
    if frame.is_class and frame.module is not run.module and isinstance(default, ast.Call):
        at_top = frame.parent is not None and frame.parent.parent is None
        if at_top:
            return one(Unrun(default, frame))
    return run.evaluate(default, frame)


def force(run: Run, unrun: Unrun) -> Value:
    node, frame = unrun
    if node not in run.forced:
        run.forced[node] = unknown()
        steps = run.steps
        with run.state.apart():
            if isinstance(node, ast.ClassDef):
                run.forced[node] = _class(run, node, frame)
            else:
                run.forced[node] = run.evaluate(node, frame)
        run.steps = steps
    return run.forced[node]


def _registers(run: Run, decorator: ast.expr, frame: Frame) -> bool:
    """Whether a decorator fills a registry that will be read in this run."""
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    if "regist" not in f"{getattr(called, 'id', '')}{getattr(called, 'attr', '')}".lower():
        return False
    local = frame.cells.get(
        getattr(called, "id", None) or getattr(getattr(called, "value", None), "id", None)
    )
    return frame.module is run.module or (
        local is not None and not local.has(Deferred, ProjectModule, Api)
    )


def _class(run: Run, node: ast.ClassDef, frame: Frame) -> Value:
    choices = [run.evaluate(base, frame) for base in node.bases]
    bases = [(value.live or value.items)[0] for value in choices]
    body = Frame(frame.module, run.state.cells(), frame.parent if frame.is_class else frame)
    body.is_class = True
    run.execute(node.body, body)
    made = Class(frame.site(node), bases, body.cells)
    made.has_fixed_bases = all(value.only(object) is not None for value in choices)
    for value in body.cells.values():
        for method in value.of(Function):
            method.owner = method.owner or made
    decorators = _decorate(run, node, one(made), frame)
    inherited = next((b.fields for b in made.order[1:] if isinstance(b, Class) and b.fields), [])
    tuples = any(isinstance(base, Api) and base.name.endswith("NamedTuple") for base in bases)
    if tuples or {"dataclass", "define", "frozen"} & set(decorators):
        own = [
            field.target.id
            for field in node.body
            if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)
        ]
        made.fields = list(dict.fromkeys([*inherited, *own]))
    else:
        made.fields = inherited or None
    body.cells.born = -1
    return one(made)


def _decorate(
    run: Run, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, made: Value, frame: Frame
) -> list[str]:
    """Name the outside decorators, and run those of the project's own that fill a registry.

    The decorated name keeps the plain definition, since a wrapper is expected to call it.
    """
    names = []
    for decorator in node.decorator_list:
        called = decorator.func if isinstance(decorator, ast.Call) else decorator
        plain = isinstance(called, ast.Name) or frame.module is run.module or frame.is_class
        if (
            not plain
            and not isinstance(node, ast.ClassDef)
            and not _registers(run, decorator, frame)
        ):
            continue
        value = run.evaluate(called, frame)
        names += [api.name.rpartition(".")[2] for api in value.of(Api)]
        registers = _registers(run, decorator, frame) and value.has(Function, Bound)
        if called is not decorator and (registers or frame.module is run.module):
            value = run.evaluate(decorator, frame)
        if registers:
            run.call(value, Args([made]), frame.site(decorator))
    return names
