"""Small questions about a syntax tree, which no comment or layout can change."""

import ast
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
BY_KEYWORD = sys.maxsize
"""The position of an argument that has none."""
_LEAVES = frozenset({"ctx", "op", "ops", "type_comment", "name", "arg", "kind", "level", "module"})
_DTYPES = ("float16", "bfloat16", "half")
_CHILDREN = {
    kind: tuple(field for field in kind._fields if field not in _LEAVES)
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}


def read(nodes: Iterable[ast.AST]) -> tuple[set[str], set[str]]:
    """The `words` of some code, and all that it names of what is defined outside it.

    The second has `.a` for an attribute, or `a` if a module may be what has it. A call of
    `f` or `x.f` adds `f()`. A keyword, a string or a part of an import is there as `word'`. What
    has no effect is there as `name?`: a class that is tested for with `isinstance`, a dtype that
    is compared, and a function that is called with `enabled=False`.
    """
    found: set[str] = set()
    attributes: set[tuple[str, str]] = set()
    names: set[str] = set()
    own: set[str] = set()
    tested: list[ast.AST] = []
    pending: list[Any] = list(nodes)
    for node in pending:
        kind = type(node)
        if kind is ast.Name:
            (names if type(node.ctx) is ast.Load else own).add(node.id)
        elif kind is ast.Attribute:
            root = node.value
            while type(root) is ast.Attribute:
                root = root.value
            if type(node.ctx) is not ast.Load:
                found.add(node.attr)
            elif (holder := getattr(root, "id", "")) != "re":  # whose `compile` is no model's
                attributes.add((holder, node.attr))
            pending.append(node.value)
        elif kind is ast.Constant:
            if type(node.value) is str and " " not in node.value and len(node.value) < 100:
                found.update(node.value.split("."))
        elif kind is ast.Call:
            name = called_name(node)
            names.add(f"{name}()")
            (tested if _is_disabled(node) else pending).append(node.func)
            pending += node.args[:1] if name == "isinstance" else node.args
            tested += node.args[1:] if name == "isinstance" else ()
            for keyword in node.keywords:
                found.add(keyword.arg or "")
                pending.append(keyword.value)
        elif kind is ast.Compare:
            for side in (node.left, *node.comparators):
                for part in getattr(side, "elts", None) or (side,):
                    (tested if getattr(part, "attr", "") in _DTYPES else pending).append(part)
        elif kind is ast.arg:
            own.add(node.arg)
            pending.append(node.annotation)
        elif kind is ast.alias:
            found.update(node.name.split("."))
            names.update(node.name.split(".") if node.asname else ())
        else:
            if kind is ast.ImportFrom:
                found.update((node.module or "").split("."))
            for field in _CHILDREN.get(kind, ()):
                child = getattr(node, field)
                pending += child if type(child) is list else (child,)
    inner, classes = read(tested) if tested else (set(), set())
    marked = {f"{word}'" for word in found} | {f"{name}?" for name in classes}
    names -= own
    marked.update([name if holder in names else f".{name}" for holder, name in attributes])
    return found.union(inner, [name for _, name in attributes]), names | marked


def _is_disabled(call: ast.Call) -> bool:
    for keyword in call.keywords:
        if keyword.arg == "enabled":
            return isinstance(keyword.value, ast.Constant) and keyword.value.value is False
    return False


def words(*nodes: ast.AST) -> set[str]:
    """Its attributes, keywords, imports, and strings that could be names, but no variable."""
    return read(nodes)[0]


def identifiers(*nodes: ast.AST) -> set[str]:
    """Its words and its variables."""
    inner = (found for node in nodes for found in walk(node))
    return words(*nodes) | {getattr(n, "id", None) or getattr(n, "arg", None) or "" for n in inner}


def inner_statements(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements directly below one, in all its blocks."""
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        for inner in getattr(node, field, ()):
            yield from (inner,) if isinstance(inner, ast.stmt) else inner.body


def walk(node: ast.AST) -> list[Any]:
    """As `ast.walk`, but three times as fast. It also gives some fields that are no nodes."""
    found: list[Any] = [node]
    for inner in found:
        for field in _CHILDREN.get(type(inner), ()):
            child = getattr(inner, field)
            found += child if type(child) is list else (child,)
    return found


def calls_in(node: ast.AST) -> list[ast.Call]:
    return [inner for inner in walk(node) if type(inner) is ast.Call]


def tests_for_main(test: ast.AST) -> bool:
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq):
        return False
    return {ast.unparse(side) for side in (test.left, *test.comparators)} == {
        "__name__",
        "'__main__'",
    }


def is_switched_off(tree: ast.Module, nested: Sequence[ast.AST]) -> bool:
    """Whether a node, given with its ancestors, is under `if FLAG:` and the module has only ever
    `FLAG = False`.
    """
    for inner, outer in pairwise(nested):
        if isinstance(outer, ast.If) and inner in outer.body and isinstance(outer.test, ast.Name):
            assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign))
            values = [n.value for n in assignments if dotted(n.targets[0]) == (outer.test.id,)]
            if values and all(isinstance(v, ast.Constant) and not v.value for v in values):
                return True
    return False


def yields(function: ast.AST) -> bool:
    pending = list(ast.iter_child_nodes(function))
    for node in pending:
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, (*DEFINITIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(node)
    return False


def dotted(node: ast.AST | None) -> tuple[str, ...]:
    """The parts of `a.b.c`, or nothing for any other expression."""
    if isinstance(node, ast.Attribute):
        base = dotted(node.value)
        return (*base, node.attr) if base else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def root_name(node: ast.AST) -> str:
    """The variable with which a chain such as `a.b(x)[0].c` begins, if it does with one."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def called_name(node: ast.AST | None) -> str | None:
    """The last name of what a call calls."""
    function = node.func if type(node) is ast.Call else None
    if type(function) is ast.Attribute:
        return function.attr
    return function.id if type(function) is ast.Name else None


def argument(call: ast.AST, position: int, *names: str) -> ast.expr | None:
    """An argument as it is written, unless it may have been unpacked."""
    if not isinstance(call, ast.Call):
        return None
    if position < len(call.args):
        plain = not any(isinstance(arg, ast.Starred) for arg in call.args[: position + 1])
        return call.args[position] if plain else None
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def is_literal(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant)


def same(first: ast.AST, second: ast.AST) -> bool:
    """Whether two expressions are written alike."""
    return ast.unparse(first) == ast.unparse(second)


def is_compound(statement: ast.AST) -> bool:
    return hasattr(statement, "body") or isinstance(statement, ast.Match)


def bound_by(node: ast.AST) -> Sequence[str]:
    """The names that a parameter, an imported name, a definition or a declaration is about."""
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, (*DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
        return [node.name] if node.name else []
    if isinstance(node, ast.Global | ast.Nonlocal):
        return node.names
    return [node.arg] if isinstance(node, ast.arg) else []


def literal(node: ast.AST | None) -> object:
    """The value of a constant, or else `...`."""
    return node.value if isinstance(node, ast.Constant) else ...


def variable_name(node: object) -> str:
    return node.id if isinstance(node, ast.Name) else ""


def attribute_name(node: object) -> str:
    return node.attr if isinstance(node, ast.Attribute) else ""


def defined_name(node: object) -> str:
    return node.name if isinstance(node, DEFINITIONS) else ""


def elements(node: object) -> list[ast.expr]:
    """Those of a list, a tuple or a set that is written out."""
    return node.elts if isinstance(node, ast.List | ast.Tuple | ast.Set) else []


def decorators(node: ast.AST) -> list[ast.expr]:
    return node.decorator_list if isinstance(node, DEFINITIONS) else []


def unpacks(call: ast.Call) -> bool:
    return any(type(each) is ast.Starred for each in call.args) or any(
        not k.arg for k in call.keywords
    )
