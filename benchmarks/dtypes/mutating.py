"""Takes one cast or one `dtype=` argument out of a file, and keeps every line's number."""

from __future__ import annotations

import ast
import re

from child import places

Span = tuple[int, int, int, int]
_ATOMS = (ast.Attribute, ast.Call, ast.Constant, ast.List, ast.Name, ast.Subscript)


def without(text: str, span: Span) -> tuple[str, int]:
    """The text without the cast or `dtype=` of the call at `span`, and the line of the edit."""
    data = text.encode()  # columns count bytes
    starts = [0, *(match.end() for match in re.finditer(b"\n", data))]

    def offsets(node: ast.AST) -> tuple[int, int]:
        row, column, end_row, end_column = places.span(node)
        return starts[row - 1] + column, starts[end_row - 1] + end_column

    calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
    call = next(node for node in calls if places.span(node) == span)
    if (operand := places.cast_operand(call)) is not None:
        (start, end), (first, last) = offsets(call), offsets(operand)
        kept = _breaks(data[start:first]) + data[first:last] + _breaks(data[last:end])
        if b"\n" in kept or not isinstance(operand, _ATOMS):
            kept = b"(" + kept + b")"
        return (data[:start] + kept + data[end:]).decode(), call.lineno
    argument = places.dtype_argument(call)
    start, end = offsets(argument)
    if comma := re.match(rb"\s*, ?", data[end:]):
        end += comma.end()
    elif data[:start].endswith(b", "):
        start -= 2
    return (data[:start] + _breaks(data[start:end]) + data[end:]).decode(), argument.lineno


def _breaks(removed: bytes) -> bytes:
    return b"".join(re.findall(rb"\n *", removed))
