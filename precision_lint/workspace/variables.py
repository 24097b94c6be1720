"""The variables of each scope: what binds each one, what reads it, and which read sees which value.

    x = a               `lookup` gives one variable with three bindings and one read
    if flag:
        x = b
    print(x)            `reaching` gives the first two bindings
    x = c               `reached` gives no read, unless all of it is in a loop

Scopes are Python's own, with `global`, `nonlocal`, class bodies and comprehensions.
"""

import ast
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, takewhile

from precision_lint.workspace.modules import SCOPES, Module, Site
from precision_lint.workspace.syntax import called_name

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_REFLECTION = frozenset({"globals", "locals", "vars", "eval", "exec"})
_FOR = (ast.For, ast.AsyncFor)
_WITH = (ast.With, ast.AsyncWith)


_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


@dataclass(eq=False)
class Variable:
    """One name of one scope. Its bindings and reads are in the order of the text."""

    scope: ast.AST
    bindings: list[Site] = field(default_factory=list)
    """Targets, parameters, imported names and definitions. A builtin has none."""
    reads: list[Site] = field(default_factory=list)

    @property
    def targets(self) -> list[Site]:
        """The bindings by an assignment, a loop or a `with`."""
        return [site for site in self.bindings if isinstance(site.node, ast.Name)]

    @property
    def is_parameter(self) -> bool:
        return any(isinstance(site.node, ast.arg) for site in self.bindings)

    @property
    def only_value(self) -> Site | None:
        """The `value` of `name = value`, if nothing else binds it."""
        match [site.parent for site in self.bindings]:
            case [ast.Assign([ast.Name()], value)]:
                return self.bindings[0].at(value)
        return None

    @cached_property
    def _targets_in(self) -> dict[ast.AST, list[ast.AST]]:
        found: dict[ast.AST, list[ast.AST]] = {}
        for target in self.targets:
            for node in takewhile(
                lambda n: n is not self.scope, (target.node, *target.ancestors())
            ):
                found.setdefault(node, []).append(target.node)
        return found

    @cached_property
    def _reads_of(self) -> dict[ast.AST, list[Site]]:
        found: dict[ast.AST, list[Site]] = {}
        for read in self.reads:
            anytime = read.scope is not self.scope  # An inner function may be called at any time.
            for target in [t.node for t in self.targets] if anytime else reaching(read):
                found.setdefault(target, []).append(read)
        return found


def lookup(site: Site, name: str = "") -> Variable:
    """The variable that a name means at a site. By default the site is that name."""
    name = name or site.text
    variables, declared = _index(site.module, name)
    scope = _owner(site.module, site.node, variables, declared)
    return variables.get(scope) or Variable(scope)


def assigned(value: Site) -> Site | None:
    """The `name` of `name = value`."""
    match value.parent:
        case ast.Assign([ast.Name() as target]):
            return value.at(target)
    return None


def reaching(read: Site) -> list[ast.AST]:
    """The targets and parameters, found by walking back from a read until one must have run."""
    search, node = _Search(lookup(read)), read.node
    for parent in read.ancestors():
        if search.leaves(node, parent):
            break
        node = parent
    return list(search.found)


def reached(target: Site) -> list[Site]:
    """The reads that may see what is stored in a target."""
    return lookup(target)._reads_of.get(target.node, [])


_Declared = dict[ast.AST, ast.Global | ast.Nonlocal]


def _index(module: Module, name: str) -> tuple[dict[ast.AST, Variable], _Declared]:
    """By scope, the variables of this name, and the statements that say it has none."""
    if (name, _index) not in module.memo:
        variables: dict[ast.AST, Variable] = {}
        declared: _Declared = {}
        binders, reads = [], []
        for node in (*module.names.get(name, ()), *module.binders.get(name, ())):
            if isinstance(node, ast.Global | ast.Nonlocal):
                declared[module.sites[node].scope] = node
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                reads.append(module.sites[node])
            else:
                binders.append(module.sites[node])
        for scope in {next(_scopes(module, site.node)) for site in binders} - declared.keys():
            variables[scope] = Variable(scope)
        variables.setdefault(module.tree, Variable(module.tree))
        for site in sorted(binders, key=lambda site: site.position):
            variables[_owner(module, site.node, variables, declared)].bindings.append(site)
        for site in sorted(reads, key=lambda site: site.position):
            variables[_owner(module, site.node, variables, declared)].reads.append(site)
        module.memo[name, _index] = variables, declared
    found: tuple[dict[ast.AST, Variable], _Declared] = module.memo[name, _index]
    return found


def _owner(
    module: Module, node: ast.AST, bound: Container[ast.AST], declared: _Declared
) -> ast.AST:
    for depth, scope in enumerate(_scopes(module, node)):
        if isinstance(declared.get(scope), ast.Global):
            break
        if scope in bound and not (depth and isinstance(scope, ast.ClassDef)):
            return scope
    return module.tree


def _scopes(module: Module, node: ast.AST) -> Iterator[ast.AST]:
    """Those around a node. A default, a decorator or a base class belongs to the one outside."""
    path = [node, *module.sites[node].ancestors()]
    is_walrus = (
        isinstance(parent := module.parents.get(node), ast.NamedExpr) and parent.target is node
    )
    for inner, outer in pairwise(path):
        if isinstance(outer, _COMPREHENSIONS):
            is_inside = not is_walrus and outer.generators[0].iter not in path
        else:
            is_body = isinstance(inner, ast.stmt) or (
                isinstance(outer, ast.Lambda) and inner is outer.body
            )
            is_inside = isinstance(outer, SCOPES) and (is_body or isinstance(node, ast.arg))
        if is_inside:
            yield outer


class _Search:
    def __init__(self, variable: Variable) -> None:
        self.found: dict[ast.AST, None] = {}
        self._variable = variable

    def leaves(self, node: ast.AST, parent: ast.AST) -> bool:
        """Take what `parent` binds before `node` runs, and say whether that ends the search."""
        block = next((each for each in _blocks(parent) if node in each), None)
        if isinstance(node, ast.stmt) and block and self._through(block[: block.index(node)]):
            return True
        if isinstance(parent, _FUNCTIONS):
            if block is None and node is not parent.body:
                return False
            own = self._variable.bindings if parent is self._variable.scope else ()
            self.found |= {site.node: None for site in own if isinstance(site.node, ast.arg)}
            return True
        if isinstance(parent, _COMPREHENSIONS):
            return self._take(*(generator.target for generator in parent.generators))
        if isinstance(parent, _FOR) and block is parent.body and self._take(parent.target):
            return True
        if isinstance(parent, _WITH):
            return block is not None and self._take(*parent.items)
        if isinstance(parent, ast.While) or (isinstance(parent, _FOR) and block is not None):
            self._take(parent)
        elif isinstance(parent, ast.Try) and block is not parent.body:
            self._take(parent if block is parent.finalbody else None, *parent.body)
        elif isinstance(parent, ast.If) and block is not None:
            return self._take(parent.test)
        return False

    def _through(self, block: Sequence[ast.stmt]) -> bool:
        """Whether no earlier value comes out of these statements."""
        return any(map(self._replaces, reversed(block)))

    def _replaces(self, node: ast.stmt) -> bool:
        if isinstance(node, ast.If):
            arms = [self._through(arm) for arm in (node.body, node.orelse)]
            return all(arms) or self._take(node.test)
        if isinstance(node, _WITH):
            return self._through(node.body) or self._take(*node.items)
        if isinstance(node, ast.Return | ast.Raise):
            return True
        if isinstance(node, ast.AnnAssign) and node.value is None:
            return False
        return self._take(node) and isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)

    def _take(self, *nodes: ast.AST | None) -> bool:
        inside = self._variable._targets_in
        targets = [target for node in nodes if node for target in inside.get(node, ())]
        self.found |= dict.fromkeys(targets)
        return bool(targets)


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    blocks = (vars(node).get(name) for name in ("body", "orelse", "finalbody"))
    return (block for block in blocks if isinstance(block, list))


def is_reflected(module: Module) -> bool:
    """Whether its variables may be read by a name that is only known at run time."""
    calls = (module.sites[node].call for name in _REFLECTION for node in module.names.get(name, ()))
    is_own = (call is None or not call.args or called_name(call) != "vars" for call in calls)
    in_a_string = "__main__ import" in module.text or ">>> " in module.text  # `timeit`, doctests
    return any(is_own) or in_a_string or "sys.modules" in module.chains
