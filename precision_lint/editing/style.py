"""A file's habits, which new code follows."""

import ast
import re
from collections import Counter
from functools import lru_cache

from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module

_BLOCK = re.compile(r"(?m)^([ \t]*)(?:def|class|if|for|with|try)\b[^\n]*:\n+\1([ \t]+)\S")
_LINE_LENGTHS = (80, 88, 100, 120)


@lru_cache(maxsize=8)
def indent_unit(text: str) -> str:
    steps = Counter(match[2] for match in _BLOCK.finditer(text))
    return steps.most_common(1)[0][0] if steps else "    "


def continuation(text: str) -> str:
    """The indent of a wrapped line, which two-space styles double."""
    unit = indent_unit(text)
    return unit * 2 if unit == "  " else unit


@lru_cache(maxsize=8)
def quote(text: str) -> str:
    text = text.replace('"""', "")
    single, double = (len(re.findall(rf"[(\[=,] ?{mark}", text)) for mark in "'\"")
    return "'" if single > double else '"'


def quoted(module: Module, code: str) -> str:
    """Generated code with the file's quotes. Docstrings keep theirs."""
    if quote(module.text) == '"':
        return code
    return '"""'.join(
        part if index % 2 else part.replace('"', "'")
        for index, part in enumerate(code.split('"""'))
    )


@lru_cache(maxsize=8)
def line_length(text: str) -> int:
    """The usual limit that nearly all the file's lines keep to."""
    lengths = sorted(map(len, text.split("\n")))
    longest = lengths[-1 - len(lengths) // 50]
    fitting = _LINE_LENGTHS if len(lengths) > 60 else _LINE_LENGTHS[2:]
    return next((limit for limit in fitting if longest <= limit), _LINE_LENGTHS[-1])


@lru_cache(maxsize=8)
def lines_of(text: str) -> frozenset[str]:
    return frozenset(text.split("\n"))


@lru_cache(maxsize=8)
def unindented_lines(text: str) -> frozenset[str]:
    return frozenset(line.lstrip() for line in lines_of(text))


@lru_cache(maxsize=8)
def names_in(scope: ast.AST) -> set[str | None]:
    nodes = [node for node in ast.walk(scope) if not isinstance(node, ast.keyword)]
    return {getattr(n, field, None) for n in nodes for field in ("id", "arg", "name", "asname")}


def owns_its_lines(module: Module, statement: ast.stmt) -> bool:
    """Whether no other statement shares a line with this one."""
    span = module.span(statement)
    lines = module.lines(span)
    after = module.text[span.end : lines.end].strip()
    return not module.text[lines.start : span.start].strip() and after[:1] in ("", "#")


def is_simple(node: ast.AST) -> bool:
    """Whether evaluating an expression twice is the same as evaluating it once."""
    if isinstance(node, ast.Subscript):
        return is_simple(node.value) and is_simple(node.slice)
    if isinstance(node, ast.Attribute):
        return is_simple(node.value)
    return isinstance(node, ast.Name | ast.Constant)


def is_pure(test: ast.AST) -> bool:
    """Whether a test only looks."""
    nodes = list(ast.walk(test))
    called = {syntax.called_name(node) for node in nodes if isinstance(node, ast.Call)}
    acts = any(isinstance(node, ast.NamedExpr | ast.Await | ast.Yield) for node in nodes)
    return not acts and called <= {"isinstance", "hasattr", "getattr", "type", "startswith"}


def is_primary(node: ast.AST) -> bool:
    """Whether `.name` can follow the expression without parentheses."""
    return isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
