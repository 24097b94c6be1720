"""Follows a value through the text of a project, in code that the analysis ran or did not.

    amp = torch.cuda.amp                `origin` of `amp.autocast` is "torch.cuda.amp.autocast"
    self.region = amp.autocast          `destinations` of it are the reads of any `.region`
    with self.region(): ...

Both err on the safe side. What has two bindings has no origin, and a place from which a value
cannot be followed is itself a destination.
"""

import ast
from collections.abc import Iterator

from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Module, Site
from precision_lint.workspace.variables import Variable
from precision_lint.workspace.workspace import Workspace

Origin = str | Module | Site | None
"""A dotted name from outside the project, a module of it, or a definition or expression in it."""
MAX_STEPS = 8


def origin(workspace: Workspace, site: Site, steps: int = MAX_STEPS) -> Origin:
    """What an expression always stands for."""
    match site.node:
        case ast.Name():
            return _bound_to(workspace, variables.lookup(site), steps)
        case ast.Attribute(value, name):
            return _member(workspace, origin(workspace, site.at(value), steps), name, steps)
    return site


def _bound_to(workspace: Workspace, variable: Variable, steps: int) -> Origin:
    if len(variable.bindings) != 1 or not steps or isinstance(variable.scope, ast.ClassDef):
        return None
    (binding,) = variable.bindings
    if "*" in binding.module.binders:
        return None
    if value := variable.only_value:
        return origin(workspace, value, steps - 1)
    match binding.node, binding.parent:
        case ast.alias(name), ast.ImportFrom(source, _, level):
            module = _module(workspace, binding.module, source or "", level)
            return _member(workspace, module, name, steps - 1)
        case ast.alias(name, asname), _:
            return _module(workspace, binding.module, name if asname else name.split(".")[0], 0)
    return binding if isinstance(binding.node, syntax.DEFINITIONS) else None


def _module(workspace: Workspace, importer: Module, name: str, level: int) -> Origin:
    chain = workspace.resolver.resolve(importer.path, name, level)
    if not chain:
        return None if level else name
    return workspace.module(chain[-1]) if chain[-1] in workspace.digests else None


def _member(workspace: Workspace, owner: Origin, name: str, steps: int) -> Origin:
    if not isinstance(owner, Module):
        return f"{owner}.{name}" if isinstance(owner, str) else None
    if any(isinstance(node.ctx, ast.Store) for node, _ in _attributes(workspace, name)):
        return None
    variable = variables.lookup(owner.top, name)
    inner = workspace.resolver.submodule(owner.path, name)
    if inner and not variable.bindings:
        return workspace.module(inner) if inner in workspace.digests else None
    return _bound_to(workspace, variable, steps)


def destinations(workspace: Workspace, start: Site) -> list[Site]:
    """The expressions that may give a value to anything but a variable, a return or a test."""
    found, pending = [], [start]
    for site in pending:
        following = _next(workspace, site)
        if following is None:
            found.append(site)
        else:
            pending += [each for each in following if each not in pending]
    return found


def _next(workspace: Workspace, site: Site) -> list[Site] | None:
    match site.parent:
        case ast.If(test) | ast.IfExp(test) if test is site.node:
            return []
        case ast.Compare(_, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return []
        case ast.IfExp() | ast.BoolOp():
            return [site.at(site.parent)]
        case ast.Assign([target]) | ast.AnnAssign(target):
            return _reads(workspace, site.at(target))
        case ast.Return() if isinstance(function := site.scope, ast.FunctionDef):
            uses = None if function.decorator_list else _reads(workspace, site.at(function))
            calls = [use.at(use.call) for use in uses or () if use.call]
            return calls if uses is not None and len(calls) == len(uses) else None
        case ast.Call() | ast.keyword() if not site.call:
            parameter = _parameter(workspace, site)
            return None if parameter is None else parameter.reads
    return None


def _reads(workspace: Workspace, target: Site) -> list[Site] | None:
    """Those of a variable, a function or an attribute. Any attribute of that name counts."""
    node = target.node
    name = node.name if isinstance(node, ast.FunctionDef) else "".join(syntax.dotted(node)[-1:])
    variable = None if isinstance(node, ast.Attribute) else variables.lookup(target, name)
    if not name or (
        variable and isinstance(variable.scope, ast.ClassDef) and type(node) is ast.Name
    ):
        return None
    found = list(variable.reads) if variable else []
    if variable and not isinstance(variable.scope, ast.Module | ast.ClassDef):
        return None if variables.is_reflected(target.module) else found
    for module in {target.module, *workspace.modules_with(name)}:
        if (
            name in module.strings
            or variables.is_reflected(module)
            or _reads_fields(module, variable)
        ):
            return None
        imports = (n for n in module.parents if isinstance(n, ast.alias) and n.name == name)
        for alias in imports if variable else ():
            found += variables.lookup(module.sites[alias], alias.asname or name).reads
    if variable and any(workspace.star_sources(p) for p in workspace.importers[target.module.path]):
        return None
    return found + [
        site for node, site in _attributes(workspace, name) if type(node.ctx) is ast.Load
    ]


def _reads_fields(module: Module, variable: Variable | None) -> bool:
    return variable is None and ("__dict__" in module.attributes or "vars" in module.names)


def _attributes(workspace: Workspace, name: str) -> Iterator[tuple[ast.Attribute, Site]]:
    for module in workspace.modules_with(name):
        yield from ((node, module.sites[node]) for node in module.attributes.get(name, ()))


def _parameter(workspace: Workspace, argument: Site) -> Variable | None:
    """The one that takes an argument, if the call is to a plain function of the project."""
    keyword = argument.parent if isinstance(argument.parent, ast.keyword) else None
    call = argument.at(keyword).parent if keyword else argument.parent
    callee = origin(workspace, argument.at(call.func)) if isinstance(call, ast.Call) else None
    function = callee.node if isinstance(callee, Site) else None
    if not isinstance(function, ast.FunctionDef) or function.decorator_list:
        return None
    assert isinstance(callee, Site)
    positional = [*function.args.posonlyargs, *function.args.args]
    for position, each in enumerate([*positional, *function.args.kwonlyargs]):
        place = position if each in positional else syntax.BY_KEYWORD
        if syntax.argument(call, place, each.arg) is argument.node:
            reflects = variables.is_reflected(callee.module)
            return None if reflects else variables.lookup(callee.at(each), each.arg)
    return None
