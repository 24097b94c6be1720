"""Names the flag or setting with which a script switches its own precision."""

import ast
from collections.abc import Iterable, Iterator

from precision_lint.frameworks.running import Script
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


def deciders(call: Site, arguments: Iterable[Site]) -> list[Site]:
    """Those of the arguments that are no literals, and the tests of the branches a call is in."""
    tests = (node.test for node in call.ancestors() if isinstance(node, ast.If | ast.IfExp))
    return [
        each
        for each in (*arguments, *map(call.at, tests))
        if not syntax.is_literal(each.node) and not syntax.tests_for_main(each.node)
    ]


def switched_by(script: Script, deciding: list[Site]) -> str:
    """Names the command-line options that these expressions read, through any assignments."""
    options = dict(_options(script))
    found: dict[str, None] = {}
    pending = list(deciding)
    for expression in pending:
        for node in ast.walk(expression.node):
            if (name := syntax.attribute_name(node)) in options:
                found[f"`{options[name]}`"] = None
            for target in expression.module.names.get(syntax.variable_name(node), ()):
                assignment = expression.module.parents[target]
                if isinstance(assignment, ast.Assign) and target in assignment.targets:
                    value = expression.at(assignment.value)
                    pending += [value] * (value not in pending)
    if found:
        return f", which {' or '.join(found)} switches on"
    written = [f"`{each.text}`" for each in deciding if not isinstance(each.node, ast.Constant)]
    return f", which depends on {' and '.join(written)}" if written else ""


def _options(script: Script) -> Iterator[tuple[str, str]]:
    """Each option of argparse, as the name of its attribute and its longest flag."""
    for call in (each for module in script.modules for each in syntax.calls_in(module.tree)):
        if syntax.called_name(call) == "add_argument":
            flags = [text for each in call.args if isinstance(text := syntax.literal(each), str)]
            if flag := max(flags, key=len, default=""):
                named = syntax.literal(syntax.argument(call, syntax.BY_KEYWORD, "dest"))
                yield named if isinstance(named, str) else flag.lstrip("-").replace("-", "_"), flag
