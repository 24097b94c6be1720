"""Puts a guard around each call and each arithmetic operation of the project, as it is imported.

Only the text in memory changes, and every line keeps its number. It has to be text, since
AutoGraph reads a function's source again.
"""

from __future__ import annotations

import ast
import builtins
import importlib.machinery
import importlib.util
import linecache
import re
import sys
from types import CodeType
from typing import Any, Iterator

from ..patching import wrap
from ..project import Project
from ..symptoms import Place

CALL, LEFT = "__precision_call__", "__precision_left__"
OPERATORS = {
    ast.Add: ("add", "+"),
    ast.Sub: ("sub", "-"),
    ast.Mult: ("mul", "*"),
    ast.Div: ("truediv", "/"),
    ast.FloorDiv: ("floordiv", "//"),
    ast.Mod: ("mod", "%"),
    ast.Pow: ("pow", "**"),
    ast.MatMult: ("matmul", "@"),
}
COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq"}
_NO_CODE = ("annotation", "returns", "pattern", "decorator_list", "type_params")


class Importer:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.places: list[Place] = []
        self.names: list[str] = []  # for each place, what it calls, as that is written

    def install(self) -> None:
        importer, loader = self, importlib.machinery.SourceFileLoader
        original = loader.get_code

        def get_code(self: Any, name: str) -> Any:
            path = self.get_filename(name)
            ours = importer._project.real_path(path)
            return importer.compiled(path) if ours else original(self, name)

        loader.get_code = get_code  # type: ignore[method-assign,assignment]
        wrap(linecache, "updatecache", _keep_guarded)

    def compiled(self, path: str) -> CodeType:
        with open(path, "rb") as file:
            source = importlib.util.decode_source(file.read())
        text = self._guarded(source, path)
        lines = [line + "\n" for line in text.split("\n")]
        linecache.cache[path] = (len(text), None, lines, path)  # without a time, it never expires
        return compile(text, path, "exec", dont_inherit=True)

    def run(self, path: str) -> None:
        main = sys.modules["__main__"] = type(sys)("__main__")
        main.__file__ = path
        exec(self.compiled(path), vars(main))

    def _guarded(self, source: str, path: str) -> str:
        data = source.encode()  # `ast` counts columns in bytes
        starts = [0, 0, *(found.end() for found in re.finditer(b"\n", data))]

        def span(node: Any) -> tuple[int, int]:
            start = starts[node.lineno] + node.col_offset
            return start, starts[node.end_lineno] + node.end_col_offset

        # An edit is an offset, its order there, how much it replaces, and its text.
        edits: list[tuple[int, int, int, str]] = []
        for node, name, inner in _guardable(ast.parse(source, path)):
            number, (start, end) = len(self.places), span(inner)
            position = [node.lineno, node.col_offset, node.end_lineno, node.end_col_offset]
            self.places.append({"path": self._project.real_path(path), "span": position})
            self.names.append(getattr(inner, "attr", None) or getattr(inner, "id", ""))
            if not isinstance(node, ast.AugAssign):
                edits += [(start, number, 0, f" {name}({number}, ("), (end, -number - 1, 0, "))")]
                if data[start - 1 : start] in b" \t\n\f":  # which must not become an indent
                    edits[-2] = (start, number, 0, edits[-2][3].lstrip())
                continue
            method, symbol = OPERATORS[type(node.op)]
            call = f"= {LEFT}({number}, {data[start:end].decode()}).__i{method}__(("
            at = data.index(f"{symbol}=".encode(), end)
            if b"#" in data[end:at]:  # What was found may be part of a comment.
                continue
            edits += [(at, number, len(symbol) + 1, call), (span(node)[1], -number - 1, 0, "))")]
        pieces, done = [], 0
        for offset, _, length, text in sorted(edits):
            pieces += [data[done:offset].decode(), text]
            done = offset + length
        return "".join([*pieces, data[done:].decode()])


def _keep_guarded(original: Any, /, filename: str, *args: Any, **kwargs: Any) -> Any:
    """AutoGraph has a file read again before it takes a function's source."""
    entry: Any = linecache.cache.get(filename, ())
    return entry[2] if entry[1:2] == (None,) else original(filename, *args, **kwargs)


def _guardable(tree: ast.AST) -> Iterator[tuple[Any, str, ast.AST]]:
    """Each node to guard, outer ones first, with its guard and the part that is handed to that."""
    nodes = [tree]
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") != "__init__":
            if not (isinstance(node.func, ast.Name) and hasattr(builtins, node.func.id)):
                yield node, CALL, node.func
        elif isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
            yield node, LEFT, node.left
        elif isinstance(node, ast.Compare) and len(node.ops) == 1:
            if type(node.ops[0]) in COMPARISONS:
                yield node, LEFT, node.left
        elif isinstance(node, ast.AugAssign) and type(node.op) in OPERATORS:
            if _is_dotted(node.target) and node.target.lineno == node.target.end_lineno:
                yield node, LEFT, node.target
        elif isinstance(node, ast.JoinedStr):  # whose positions are wrong before Python 3.12
            continue
        for field, value in ast.iter_fields(node):
            children = value if isinstance(value, list) else [value]
            nodes += [c for c in children if isinstance(c, ast.AST) and field not in _NO_CODE]


def _is_dotted(node: ast.AST) -> bool:
    return _is_dotted(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)
