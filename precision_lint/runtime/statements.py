"""Finds the statements whose running a verdict rests on: changed ones, and those of precision."""

import ast
import difflib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from precision_lint import frameworks
from precision_lint.runtime.programs import Program
from precision_lint.source.document import Document, SourceError

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_SET_UP = frozenset({"mixed_float16", "mixed_bfloat16"}).union(
    *(each.vocabulary.setters for each in frameworks.REGISTERED.values())
)


class Statement(NamedTuple):
    """A statement without the blocks that it holds."""

    path: Path
    first: int
    last: int
    defines: bool
    """Importing its file runs it, so that shows little."""
    code: str

    def place(self, root: Path) -> str:
        return f"{os.path.relpath(self.path, root)}:{self.first}"


def changed(original: Program, migrated: Program) -> list[Statement]:
    """The statements of the migrated program that are new, or that follow a deleted one."""
    pairs = {migrated.script: original.script}
    if original.root != migrated.root:
        pairs = {p: original.root / p.relative_to(migrated.root) for p in migrated.files()} | pairs
    for path, _ in (*original.changes, *migrated.changes):
        pairs.setdefault(path, path)
    found: list[Statement] = []
    for path, earlier in pairs.items():
        before, after = original.read(earlier), migrated.read(path)
        if before == after or (path.suffix != ".py" and path != migrated.script):
            continue
        old, new = _statements(earlier, before), _statements(path, after)
        codes = [s.code for s in old], [s.code for s in new]
        for kind, _, _, start, end in difflib.SequenceMatcher(None, *codes, False).get_opcodes():
            if kind != "equal":
                found += new[start:end] or new[start : start + 1] or new[-1:]
    return list(dict.fromkeys([s for s in found if not s.defines] or found))


def set_up(program: Program) -> str:
    """The first place where the program sets up precision, if it has one."""
    for path in dict.fromkeys([program.script, *program.files()]):
        data = program.read(path)
        if any(word.encode() in data for word in _SET_UP):
            for statement in _statements(path, data):
                if not statement.defines and any(repr(w) in statement.code for w in _SET_UP):
                    return statement.place(program.root)
    return ""


def _statements(path: Path, data: bytes) -> list[Statement]:
    try:
        return list(_within(path, Document(path, data).parse(), 0))
    except SourceError:  # If the program imports it, its run says so.
        return []


def _within(path: Path, owner: ast.AST, depth: int) -> Iterator[Statement]:
    for node in (node for block in _BLOCKS for node in getattr(owner, block, ())):
        silent = isinstance(node, ast.Global | ast.Nonlocal | ast.Pass | ast.Try)
        silent |= isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.stmt) and not silent:
            own = {name: value for name, value in ast.iter_fields(node) if name not in _BLOCKS}
            header, body = type(node)(**own), getattr(node, "body", None)
            last = max(node.lineno, body[0].lineno - 1) if body else node.end_lineno or node.lineno
            defines = isinstance(node, _DEFINITIONS) or isinstance(owner, ast.ClassDef)
            yield Statement(path, node.lineno, last, defines, f"{depth} {ast.dump(header)}")
        yield from _within(path, node, depth + 1)
