"""Links the assignments of a variable to its uses, within one scope.

x = a           # the use below may see this one
if flag:
    x = b       # and this one
print(x)
x = c           # but not this one, unless all of it is in a loop
"""

import ast
from collections.abc import Iterator, Sequence

from precision_lint.workspace.modules import SCOPES, Module

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FOR = (ast.For, ast.AsyncFor)
_WITH = (ast.With, ast.AsyncWith)


def bindings(module: Module, use: ast.Name) -> list[ast.AST]:
    """The targets and parameters, found by walking back from the use until one must have run."""
    search = _Search(module, use.id)
    node: ast.AST = use
    while (parent := module.parents.get(node)) and not search.leaves(node, parent):
        node = parent
    return list(search.found)


def reads(module: Module, target: ast.Name) -> list[ast.Name]:
    """The uses that may see what is stored in a target. One in an inner function always may."""
    scope = module.sites[target].scope
    uses = (module.sites[n] for n in module.names[target.id] if isinstance(n.ctx, ast.Load))
    return [
        use.node
        for use in uses
        if isinstance(use.node, ast.Name) and scope in use.ancestors()
        if use.scope is not scope or target in bindings(module, use.node)
    ]


class _Search:
    def __init__(self, module: Module, name: str) -> None:
        self.found: dict[ast.AST, None] = {}
        self._name = name
        self._inside: dict[ast.AST, list[ast.Name]] = {}
        for target in module.names[name]:
            node: ast.AST = target
            while isinstance(target.ctx, ast.Store) and not isinstance(
                node, (*SCOPES, *_COMPREHENSIONS)
            ):
                self._inside.setdefault(node, []).append(target)
                node = module.parents[node]

    def leaves(self, node: ast.AST, parent: ast.AST) -> bool:
        """Take what `parent` binds before `node` runs, and say whether that ends the search."""
        block = next((each for each in _blocks(parent) if node in each), None)
        if isinstance(node, ast.stmt) and block and self._through(block[: block.index(node)]):
            return True
        if isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            if block is None and node is not parent.body:
                return False
            named = [*parent.args.posonlyargs, *parent.args.args, *parent.args.kwonlyargs]
            self.found |= dict.fromkeys(each for each in named if each.arg == self._name)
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
        targets = [target for node in nodes if node for target in self._inside.get(node, ())]
        self.found |= dict.fromkeys(targets)
        return bool(targets)


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    fields = (vars(node).get(name) for name in ("body", "orelse", "finalbody"))
    return (field for field in fields if isinstance(field, list))
