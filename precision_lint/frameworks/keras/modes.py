"""Finds, from its text alone, the half-precision policies that a module may set for all layers."""

import ast
from collections.abc import Iterator

from precision_lint.tensors.dtypes import HALF, InForce
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module

_SETTERS = frozenset({"set_policy", "set_global_policy", "set_dtype_policy"})


def in_module(module: Module) -> Iterator[InForce]:
    for name in (f"mixed_{dtype}" for dtype in HALF):
        for node in module.parents if name in module.text else ():
            if isinstance(node, ast.Constant) and node.value == name:
                site = module.sites[node]
                around = list(site.ancestors())
                is_own = getattr(site.parent, "arg", "") == "dtype"
                is_tested = any(isinstance(each, ast.Compare | ast.Assert) for each in around)
                if not (
                    is_own or is_tested or syntax.is_switched_off(module.tree, [node, *around])
                ):
                    setters = (each for each in around if syntax.called_name(each) in _SETTERS)
                    yield InForce(name, site.at(next(setters, node)), project_wide=True)
