"""Makes nodes of a step's code, with just the parentheses that their place needs."""

import ast
from collections.abc import Callable, Sequence

import libcst as cst

from precision_lint.editing.brackets import parenthesized
from precision_lint.editing.steps import Code
from precision_lint.workspace.modules import Site

Lookup = Callable[[Site], cst.BaseExpression]
render = cst.Module([]).code_for_node

_ATOM = 9
_BINDING: dict[type, int] = {
    **dict.fromkeys((cst.Yield, cst.NamedExpr, cst.GeneratorExp, cst.Tuple), 0),
    cst.Lambda: 1,
    cst.IfExp: 2,
    cst.Or: 3,
    cst.And: 4,
    cst.Not: 5,
    cst.Comparison: 6,
    **dict.fromkeys((cst.BinaryOperation, cst.UnaryOperation, cst.Await), 7),
}
_NEEDED: dict[type, int] = {
    **dict.fromkeys((cst.IfExp, cst.CompFor, cst.CompIf, cst.FormattedStringExpression), 3),
    cst.Or: 3,
    cst.And: 4,
    cst.Not: 5,
    cst.Comparison: 7,
    cst.ComparisonTarget: 7,
    **dict.fromkeys((cst.BinaryOperation, cst.UnaryOperation, cst.Await), _ATOM),
    **dict.fromkeys((cst.Attribute, cst.Call, cst.Subscript, cst.StarredElement), _ATOM),
    cst.StarredDictElement: 7,
}


def _ranked(table: dict[type, int], node: cst.CSTNode, default: int) -> int:
    return table.get(type(getattr(node, "operator", None))) or table.get(type(node), default)


def fitted(node: cst.BaseExpression, parent: cst.CSTNode) -> cst.BaseExpression:
    """An expression as it must be written to be a child of this node."""
    if node.lpar:
        return node
    if _ranked(_BINDING, node, _ATOM) < _ranked(_NEEDED, parent, 1):
        return parenthesized(node)
    if not isinstance(parent, cst.Arg) and "\n" in (text := render(node)):
        try:
            ast.parse(text, mode="eval")
        except SyntaxError:  # It broke its lines inside brackets that it has now left.
            return parenthesized(node)
    return node


class _Filler(cst.CSTTransformer):
    def __init__(self, code: Code, lookup: Lookup) -> None:
        self._holes = {f"_{i}_": lookup(p) for i, p in enumerate(code) if isinstance(p, Site)}
        self.text = "".join(p if isinstance(p, str) else f"_{i}_" for i, p in enumerate(code))
        self._parents: list[cst.CSTNode] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        self._parents.append(node)
        return True

    def on_leave(self, original_node: cst.CSTNode, updated_node: cst.CSTNode) -> cst.CSTNode:  # type: ignore[override]
        self._parents.pop()
        if isinstance(updated_node, cst.Name) and updated_node.value in self._holes:
            moved = self._holes[updated_node.value]
            return fitted(moved, self._parents[-1]) if self._parents else moved
        if isinstance(updated_node, cst.IndentedBlock):
            return updated_node.with_changes(indent=None)  # which stands for the file's own
        return updated_node


def expression(code: Code, lookup: Lookup) -> cst.BaseExpression:
    filler = _Filler(code, lookup)
    made = cst.parse_expression(filler.text).visit(filler)
    assert isinstance(made, cst.BaseExpression)
    return made


def arguments(code: Code, lookup: Lookup) -> Sequence[cst.Arg]:
    return cst.ensure_type(expression(("f(", *code, ")"), lookup), cst.Call).args


def statements(code: Code, lookup: Lookup) -> list[cst.BaseStatement]:
    filler = _Filler(code, lookup)
    return list(cst.parse_module(filler.text + "\n").visit(filler).body)
