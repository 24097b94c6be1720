"""Decides whether a call is followed, and whether through a summary.

Most of a large project reads data, parses configs and writes logs. Outside a layer, such code is
followed only a little way, unless it is given something of the framework's.
"""

import ast
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple, TypeVar

from precision_lint.interpreter.machine import DryRun, Machine
from precision_lint.interpreter.objects import Api, Args, Bound, Class, Function, Instance, within
from precision_lint.interpreter.values import NONE, Const, Number, Unknown, Value, number_kind, one
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_Answer = TypeVar("_Answer")

SMALL = 20
"""Statements. A longer function that has nothing to do with the framework is not followed."""
MAX_ASIDES = 2
"""How many calls deep such functions are followed."""
_DTYPE_WORDS = frozenset({"cast", "float", "half", "float16", "bfloat16", "float32"})


class Shape(NamedTuple):
    """What the text of a function says about how to follow it."""

    is_small: bool
    is_trivial: bool
    """One statement with at most one call. A summary would cost more than a run."""
    is_generator: bool
    is_recursive: bool
    is_walk: bool
    """It recurses by the type of what it is given, as through nested containers."""


class Contents(NamedTuple):
    """Whether values hold something of the framework's and, if not, which code that leads there."""

    concerned: bool
    code: list[Function | Bound]


def _once(question: Callable[[Function], _Answer]) -> Callable[[Function], _Answer]:
    """Keep the answer to a question about a function's text, for as long as that is unchanged."""

    def ask(function: Function) -> _Answer:
        memo, key = function.closure.module.memo, (function.node, question)
        if key not in memo:
            memo[key] = question(function)
        answer: _Answer = memo[key]
        return answer

    return ask


@_once
def shape(function: Function) -> Shape:
    node, text = function.node, function.site.text
    body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
    code = [n for n in body if not isinstance(getattr(n, "value", None), ast.Constant)]
    is_trivial = len(code) < 2 and len(syntax.calls_in(node)) < 2
    for statement in code:
        code += syntax.inner_statements(statement) if isinstance(statement, ast.stmt) else ()
    # The tests of the text only save time.
    is_generator = "yield" in text and syntax.yields(node)
    mentions = text.count(function.name) - text.count(f"super().{function.name}")
    called = syntax.calls_in(node) if mentions > 1 else []
    owners = [("self",), ("cls",)] if function.owner else [()]
    itself = [(*owner, function.name) for owner in owners]
    recurses = any(syntax.dotted(call.func) in itself for call in called)
    walks = recurses and "isinstance" in map(syntax.called_name, called)
    return Shape(len(code) <= SMALL, is_trivial, is_generator, recurses, walks)


def is_related(vm: Machine, function: Function) -> bool:
    """Whether it leads to code that builds a model, trains one or sets precision up."""
    return function.key not in vm.role(function.closure.module).unrelated


def handles_set_up(vm: Machine, function: Function) -> bool:
    """Whether it leads to a policy, a region, an optimizer or a scaler."""
    return function.key in vm.role(function.closure.module).handling


def sets_up_when_made(vm: Machine, cls: Class) -> bool:
    return any(handles_set_up(vm, method) for method in cls.methods_named.get("__init__", ()))


def given(vm: Machine, function: Function, args: Args) -> Contents:
    return contents(vm, reachable(vm, function, args))


def reachable(vm: Machine, function: Function, args: Args) -> list[Value]:
    """What a call can reach. Of its `self`, that is only the attributes which it names."""
    values = args.values()
    receiver = values[0].only(Instance) if function.owner and values else None
    if receiver and receiver.cls and not vm.framework.is_relevant(receiver):
        names = _attributes_named(vm, receiver.cls, function)
        values[:1] = [value for name, value in receiver.cells.items() if name in names]
    return [one(function), *values] if function.closure.parent else values


def _attributes_named(vm: Machine, cls: Class, method: Function) -> set[str]:
    return set().union(*map(_words, _methods_reached(vm, cls, method)))


def attributes_stored(vm: Machine, cls: Class, method: Function) -> set[str]:
    """Those that a method may store, itself or through other methods."""
    return set().union(*map(_stores, _methods_reached(vm, cls, method)))


def _methods_reached(vm: Machine, cls: Class, method: Function) -> list[Function]:
    if method not in cls.reached_from:
        methods, found = [method], set[str]()
        for each in methods:
            for name in (_words(each) & cls.method_names) - found:
                methods += [m for owner in cls.lineage for m in owner.methods_named.get(name, ())]
                found.add(name)
        cls.reached_from[method] = methods
    vm.recording.ran.update([each.site for each in cls.reached_from[method]])
    return cls.reached_from[method]


@_once
def _words(function: Function) -> set[str]:
    return syntax.words(function.node)


@_once
def _stores(function: Function) -> set[str]:
    nodes = (node for node in syntax.walk(function.node) if type(node) is ast.Attribute)
    return {node.attr for node in nodes if isinstance(node.ctx, ast.Store)}


def contents(vm: Machine, values: Iterable[Value]) -> Contents:
    code: list[Function | Bound] = []
    for item in within(values):
        if any(map(vm.framework.is_relevant, item.order if isinstance(item, Class) else [item])):
            return Contents(True, [])
        if isinstance(item, Function | Bound):
            if is_related(vm, item.function if isinstance(item, Bound) else item):
                code.append(item)
        elif isinstance(item, Instance) and item.cls is not None:
            latest = {m.name: m for owner in item.cls.lineage[::-1] for m in owner.methods}
            public = (m for m in latest.values() if m.name[0] != "_" and m.binding == "function")
            code += [Bound(method, item) for method in public if handles_set_up(vm, method)]
    return Contents(False, code)


def is_tried(vm: Machine, dry_run: DryRun, function: Function, args: Args) -> bool:
    if dry_run.follows == "set-up":
        return vm.role(function.closure.module).involved and is_related(vm, function)
    return dry_run.follows == "setters" and _may_set_up(vm, [one(function), *args.values()])


def _may_set_up(vm: Machine, values: Iterable[Value]) -> bool:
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


@_once
def _may_change_or_register(decorator: Function) -> bool:
    """Whether it names a dtype or stores a parameter. Most long ones only check or document."""
    nodes = syntax.walk(decorator.node)
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    stored = {value.id for node in nodes for value in _stored(node) if type(value) is ast.Name}
    return bool(parameters & stored or _words(decorator) & _DTYPE_WORDS)


def _stored(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Assign) and any(type(t) is ast.Subscript for t in node.targets):
        return getattr(node.value, "elts", [node.value])
    is_store = syntax.called_name(node) in ("append", "add", "setdefault", "setattr")
    return node.args[-1:] if isinstance(node, ast.Call) and is_store else []


@_once
def _has_no_effect(function: Function) -> bool:
    """Whether it stores only its own variables, and calls the project's code only for a result."""
    nodes = syntax.walk(function.node)
    parameters = {node.arg for node in nodes if type(node) is ast.arg}
    for node in nodes:
        if type(node) in (ast.Global, ast.Nonlocal) or syntax.called_name(node) == "setattr":
            return False
        if type(node) in (ast.Attribute, ast.Subscript) and type(node.ctx) is not ast.Load:
            return False
        if type(node) is ast.Expr and type(node.value) is ast.Call:
            root = syntax.root_name(node.value)
            is_outside = function.closure.cells.get(root, NONE).only(Api) or root == "print"
            if root in parameters or not (is_outside or _is_own_list(root, nodes)):
                return False
    return True


def _is_own_list(name: str, nodes: list[ast.AST]) -> bool:
    """Whether a variable is only ever given a list that is written out, as `errors = []` is."""
    given = [
        n.value for n in nodes if type(n) is ast.Assign and syntax.dotted(n.targets[0]) == (name,)
    ]
    return bool(given) and all(type(value) is ast.List for value in given)


Route = Literal["in place", "summary", "aside", "skip"]


def route(vm: Machine, function: Function, args: Args, site: Site) -> Route:
    """An `aside` is a small helper that may give a constant. It is run in place."""
    form = shape(function)
    if function.closure.module is vm.watched or handles_set_up(vm, function):
        return "in place"
    if vm.decorating and not form.is_small and not _may_change_or_register(function):
        return "skip"
    is_named = function.owner is None and function.closure.parent is None
    is_idle = is_named and site.is_statement and _has_no_effect(function)
    if vm.decorating and is_idle:
        return "skip"
    followed: Route = "summary" if is_named and not form.is_trivial else "in place"
    if vm.building:
        if _helps_to_build(vm, function, args, site):
            return followed
    elif vm.framework.inside_layer() and (not form.is_recursive or _casts(vm, function)):
        if _helps_to_compute(vm, function, args, site):
            return followed
    elif _helps_to_set_up(vm, function, args):
        # A function that makes or changes a model leaves more behind than a summary can hold.
        has_layers = any(vm.framework.is_layer(i) for value in args.values() for i in value.items)
        return followed if _has_tensors(vm, args) and not has_layers else "in place"
    if is_idle:
        return "skip"  # as `check_version(name)`
    if vm.is_in_layer and is_named and args.values():
        is_dull = _is_unchangeable if site.is_statement else partial(_is_untracked, vm)
        if all(map(is_dull, args.values())):
            return "skip"
    if vm.building and function.owner and not _is_near(vm, function) and not form.is_trivial:
        return "skip"
    is_import = vm.recording.kind == "import" and not vm.role(site.module).involved
    if is_import and function.closure.module is not site.module and not args.values():
        return "skip"  # as `is_available()`
    if is_named and not args.values() and form.is_small and not form.is_trivial:
        return "summary"
    is_small = form.is_small and vm.asides < MAX_ASIDES and not form.is_recursive
    return "aside" if is_small or form.is_trivial else "skip"


def _is_near(vm: Machine, function: Function) -> bool:
    return function.closure.module is vm.recording.home or is_related(vm, function)


def _is_untracked(vm: Machine, value: Value) -> bool:
    """Whether a helper could make nothing telling of it. A constructor's numbers are sizes."""
    return all(
        (type(item) is Unknown and not item.reason.of_tensors)
        or (vm.building and number_kind(item) is int)
        for item in value.items
    )


def _is_unchangeable(value: Value) -> bool:
    """A call that is given only such values, and whose result is not used, can change nothing
    but globals. What a layer does to those is undone.
    """
    return all(type(item) in (Unknown, Number, Const, Class) for item in value.items)


def _makes(vm: Machine, function: Function) -> bool:
    return function.key in vm.role(function.closure.module).making


def _has_tensors(vm: Machine, args: Args) -> bool:
    return any(vm.framework.fixpoint_key(item) for value in args.values() for item in value.items)


def _helps_to_set_up(vm: Machine, function: Function, args: Args) -> bool:
    if is_related(vm, function) and not shape(function).is_walk:
        return True
    items = (item for value in args.values() for item in value.items)
    takes_tensors = _has_tensors(vm, args) or any(map(vm.framework.is_unknown_tensor, items))
    may_be_half = takes_tensors and vm.recording.kind != "import" and vm.framework.half_policies()
    return bool(may_be_half and _casts(vm, function)) or given(vm, function, args).concerned


def _helps_to_build(vm: Machine, function: Function, args: Args, site: Site) -> bool:
    """Most of what a large base class does in its constructor is to check a config."""
    first, others = args.first(), args.values()[bool(function.owner) :]
    if _makes(vm, function) or (
        function.name == "__init__" and any(map(vm.framework.is_layer, first.items))
    ):
        return True
    if site.is_statement or shape(function).is_walk:
        return False
    return (not function.owner and is_related(vm, function)) or contents(vm, others).concerned


def _helps_to_compute(vm: Machine, function: Function, args: Args, site: Site) -> bool:
    if _has_tensors(vm, args) or _makes(vm, function) or function.name in vm.vocabulary.hooks:
        return True
    is_near = function.closure.module is site.module or is_related(vm, function)
    return (is_near or _casts(vm, function)) and not site.is_statement


def _casts(vm: Machine, function: Function) -> bool:
    """Whether it may give a tensor of known dtype, whatever it is given."""
    vm.recording.ran.add(function.site)
    return not _DTYPE_WORDS.isdisjoint(_words(function))


def is_bookkeeping(vm: Machine, cls: Class, args: Args, site: Site) -> bool:
    """Whether a layer makes an object without bearing on dtypes, such as a cache or a config."""
    initializer = (cls.find("__init__") or NONE).only(Function)
    if (
        not vm.is_in_layer
        or initializer is None
        or cls.site.module is site.module
        or cls.find("__call__")
    ):
        return False
    if any(_casts(vm, method) for method in cls.methods):
        return False
    return not (_makes(vm, initializer) or contents(vm, args.values()).concerned)
