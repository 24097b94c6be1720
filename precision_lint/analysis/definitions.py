"""Runs `def`, `lambda` and `class`."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from precision_lint.analysis import scopes
from precision_lint.analysis.objects import Api, Args, Class, Frame, Function, FunctionNode
from precision_lint.analysis.values import Value, one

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
    spec = node.args
    defaults = {}
    if spec.defaults or spec.kw_defaults:
        positional = [*spec.posonlyargs, *spec.args]
        named = [*positional[len(positional) - len(spec.defaults) :], *spec.kwonlyargs]
        for parameter, default in zip(named, [*spec.defaults, *spec.kw_defaults], strict=True):
            if default is not None:
                defaults[parameter.arg] = run.evaluate(default, frame)
    scope = frame.parent if frame.is_class and frame.parent else frame
    scope.captured = True
    made = Function(node, scope, defaults)
    if frame.module is run.module and run.trial is None:
        run.defined.setdefault(node, made)
    return made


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
    bases = []
    for base in node.bases:
        value = run.evaluate(base, frame)
        bases.append((value.live or value.items)[0])
    body = Frame(frame.module, run.state.cells(), frame.parent if frame.is_class else frame)
    body.is_class = True
    run.execute(node.body, body)
    made = Class(frame.site(node), bases, body.cells)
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
    scopes.bind(run, node.name, one(made), frame)
    return True


def _decorate(
    run: Run, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, made: Value, frame: Frame
) -> list[str]:
    """Name the outside decorators, and run the project's own for what they register.

    The decorated name keeps the plain definition, since a wrapper is expected to call it.
    """
    names = []
    for decorator in node.decorator_list:
        value = run.evaluate(decorator, frame)
        if value.of(Function):
            run.call(value, Args([made]), frame.site(decorator))
        elif isinstance(decorator, ast.Call):
            value = run.evaluate(decorator.func, frame)
        names += [api.name.rpartition(".")[2] for api in value.of(Api)]
    return names
