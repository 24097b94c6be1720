"""Runs `def`, `lambda` and `class`."""

import ast
from functools import partial
from typing import cast

from precision_lint.interpreter import scopes
from precision_lint.interpreter.machine import Machine, NeedsContext
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Binding,
    Bound,
    Class,
    Frame,
    Function,
    FunctionNode,
    Generator,
    Instance,
    Partial,
    Postponed,
)
from precision_lint.interpreter.values import Unknown, Value, one
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_BINDINGS = {
    **{name: name for name in ("staticmethod", "classmethod", "property")},
    **dict.fromkeys(("cached_property", "abstractproperty"), "property"),
}
_REMEMBERING = frozenset({"lru_cache", "cache", "cached_property"})


def annotation(vm: Machine, node: ast.expr | None, frame: Frame) -> None:
    if node is not None and frame.module is vm.root:
        vm.evaluate(node, frame)


def closure(vm: Machine, node: FunctionNode, frame: Frame) -> Function:
    in_class = frame.methods is not None
    scope = frame.parent if in_class and frame.parent else frame
    scope.captured = True
    made = Function(node, scope)
    names_a_default = in_class and any(isinstance(d, ast.Name) for d in node.args.defaults)
    if frame.module is vm.root or frame.function is not None or names_a_default:
        made.defaults = defaults(vm, made, frame)
    if frame.module is vm.root and vm.is_real_run:
        # It has to be run even if nothing calls it, unless it is a lambda that only computes.
        if vm.recording.in_summary and (
            made.name != "<lambda>" or syntax.words(node) & vm.vocabulary.words
        ):
            raise NeedsContext
        if not vm.recording.in_summary:
            vm.defined.setdefault(node, made)
    if frame.methods is not None:
        frame.methods.append(made)
    return made


def defaults(vm: Machine, function: Function, frame: Frame) -> dict[str, Value]:
    spec = function.node.args
    positional = [*spec.posonlyargs, *spec.args]
    named = [*positional[len(positional) - len(spec.defaults) :], *spec.kwonlyargs]
    pairs = zip(named, [*spec.defaults, *spec.kw_defaults], strict=True)
    return {parameter.arg: vm.evaluate(default, frame) for parameter, default in pairs if default}


def statement(vm: Machine, node: Definition, frame: Frame) -> bool:
    """In a module that is only imported, a class or a decorator waits until it is needed."""
    waits = node.decorator_list or isinstance(node, ast.ClassDef)
    if node.decorator_list and fills_itself(vm, frame.module):
        waits = all(each.name != node.name for each in vm.group.registrants[frame.module.path])
    if waits and frame.parent is None and frame.module is not vm.root:
        value = one(Postponed(frame.module.sites[node], frame))
    else:
        value = define(vm, node, frame)
    scopes.bind(vm, node.name, value, frame)
    return True


def fills_itself(vm: Machine, module: Module) -> bool:
    """Whether a module has a registry that no other adds to. It is then filled at once."""
    registrants = vm.group.registrants.get(module.path, ())
    return bool(registrants) and all(each.path == module.path for each in registrants)


def field(vm: Machine, default: ast.expr, frame: Frame) -> Value:
    """A field's default. Configs nest deeply, and a run reads few of their fields."""
    in_class = frame.methods is not None and frame.parent is not None and not frame.parent.parent
    if in_class and frame.module is not vm.root and isinstance(default, ast.Call):
        return one(Postponed(frame.module.sites[default], frame))
    return vm.evaluate(default, frame)


def define(vm: Machine, node: Definition, frame: Frame) -> Value:
    if isinstance(node, ast.ClassDef):
        made = one(_class(vm, node, frame))
    else:
        made = one(closure(vm, node, frame))
        for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
            annotation(vm, parameter.annotation, frame)
        annotation(vm, node.returns, frame)
    for decorator in reversed(node.decorator_list):
        made = _decorated(vm, decorator, made, frame)
    return made


def _class(vm: Machine, node: ast.ClassDef, frame: Frame) -> Class:
    choices = [vm.evaluate(base, frame) for base in node.bases]
    bases = [min(v.live or v.items, key=lambda i: not isinstance(i, Class | Api)) for v in choices]
    body = Frame(frame.module, vm.state.cells(), frame if frame.methods is None else frame.parent)
    body.methods = []
    vm.execute(node.body, body)
    made = Class(frame.module.sites[node], bases, body)
    made.has_fixed_bases = all(value.only(object) is not None for value in choices)
    for method in made.methods:
        method.owner = made
        method.key = method.key if made.is_local else (node.name, method.name)
    made.fields = next((base.fields for base in made.lineage[1:] if base.fields), None)
    if any(isinstance(base, Api) and base.name.endswith("NamedTuple") for base in bases):
        _add_fields(made)
    return made


def _add_fields(cls: Class) -> None:
    annotated = [
        n.target for n in cls.site.node_as(ast.ClassDef).body if isinstance(n, ast.AnnAssign)
    ]
    own = [target.id for target in annotated if isinstance(target, ast.Name)]
    cls.fields = list(dict.fromkeys([*(cls.fields or ()), *own]))


def redecorated(vm: Machine, call: ast.expr, frame: Frame) -> Value:
    """The result of a call whose first argument may be a definition that it decorates."""
    given = vm.evaluate(vars(call)["args"][0], frame)
    if not given.has(Function, Class):
        return vm.evaluate(call, frame)
    outer, vm.decorating = vm.decorating, True
    result = vm.evaluate(call, frame)
    vm.decorating = outer
    return result.map(lambda item: given if type(item) is Unknown else one(item))


def _decorated(vm: Machine, decorator: ast.expr, made: Value, frame: Frame) -> Value:
    """A decorator of the project is run. Any other is taken to change nothing."""
    if isinstance(decorator, ast.Attribute) and decorator.attr in ("setter", "deleter"):
        getter = vm.evaluate(decorator.value, frame).only(Function)
        if getter is not None and decorator.attr == "setter" and getter.home is None:
            getter.setter = made
        return one(getter) if getter else made
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    value = vm.evaluate(called, frame)
    ours = value.has(Function, Bound, Class, Instance, Partial)
    outer, vm.decorating = vm.decorating, True
    if called is not decorator and (ours or frame.module is vm.root):
        applied = vm.evaluate(decorator, frame)
        value = applied if ours else value
        if manager := value.only(Generator):  # It is entered anew at each call.
            manager.started = frame.module.memo[decorator, vm.vocabulary.name] = True
            ours = False
    result = vm.call(value, Args([made]), frame.module.sites[decorator]) if ours else made
    vm.decorating = outer
    for api in value.of(Api):
        name, written = api.name.rpartition(".")[2], getattr(decorator, "keywords", ())
        keywords = {k.arg: partial(vm.evaluate, k.value, frame) for k in written}
        for item in made.items:
            if vm.framework.decorated(api, item, keywords):
                frame.module.memo[decorator, vm.vocabulary.name] = True
            if isinstance(item, Class) and name in ("dataclass", "define", "frozen"):
                _add_fields(item)
            elif isinstance(item, Function) and item.home is None:
                item.binding = cast("Binding", _BINDINGS.get(name, item.binding))
                item.remembers = vm.state.cells() if name in _REMEMBERING else item.remembers
    wraps = result.has(Function, Class) or (result.has(Instance, Partial) and frame.methods is None)
    return result.map(lambda i: made if type(i) is Unknown else one(i)) if wraps else made
