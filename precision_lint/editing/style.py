"""A file's habits, which new code follows."""

import ast
import re
from collections import Counter

from precision_lint.workspace.modules import Module, Span

_BLOCK = re.compile(r"(?m)^([ \t]*)(?:def|class|if|for|with|try)\b[^\n]*:\n+\1([ \t]+)\S")
_LINE_LENGTHS = (80, 88, 100, 120)


def indent_unit(text: str) -> str:
    steps = Counter(match[2] for match in _BLOCK.finditer(text))
    return steps.most_common(1)[0][0] if steps else "    "


def continuation(text: str) -> str:
    """The indent of a wrapped line, which two-space styles double."""
    unit = indent_unit(text)
    return unit * 2 if unit == "  " else unit


def indent_at(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return line[: len(line) - len(line.lstrip())]


def quote(module: Module) -> str:
    text = module.text.replace('"""', "")
    single, double = (len(re.findall(rf"[(\[=,] ?{mark}", text)) for mark in "'\"")
    return "'" if single > double else '"'


def quoted(module: Module, code: str) -> str:
    """Generated code with the file's quotes. Docstrings keep theirs."""
    if quote(module) == '"':
        return code
    return '"""'.join(
        part if index % 2 else part.replace('"', "'")
        for index, part in enumerate(code.split('"""'))
    )


def line_length(text: str) -> int:
    """The usual limit that nearly all the file's lines keep to."""
    lengths = sorted(map(len, text.split("\n")))
    longest = lengths[-1 - len(lengths) // 50]
    fitting = _LINE_LENGTHS if len(lengths) > 60 else _LINE_LENGTHS[2:]
    return next((limit for limit in fitting if longest <= limit), _LINE_LENGTHS[-1])


def owns_its_lines(module: Module, statement: ast.stmt) -> bool:
    """Whether no other statement shares a line with this one."""
    span = module.span(statement)
    lines = module.lines(span)
    after = module.text[span.end : lines.end].strip()
    return not module.text[lines.start : span.start].strip() and after[:1] in ("", "#")


def comments_in(module: Module, span: Span) -> list[tuple[int, str]]:
    """The comments in a stretch that begins and ends outside any string."""
    tokens = re.finditer(
        r"""(?s)(#[^\n]*)|('''|\"\"\"|'|")(?:\\.|(?!\2).)*\2""", module.text[span.start : span.end]
    )
    return [(span.start + token.start(), token[1]) for token in tokens if token[1]]


def is_simple(node: ast.AST) -> bool:
    """Whether evaluating an expression twice is the same as evaluating it once."""
    if isinstance(node, ast.Subscript):
        return is_simple(node.value) and is_simple(node.slice)
    if isinstance(node, ast.Attribute):
        return is_simple(node.value)
    return isinstance(node, ast.Name | ast.Constant)


def is_primary(node: ast.AST) -> bool:
    """Whether `.name` can follow the expression without parentheses."""
    return isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
