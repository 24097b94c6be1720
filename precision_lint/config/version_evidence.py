"""Finds what Python code shows of the Keras that it runs on."""

import ast
import re
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from precision_lint.config.launchers import ON, VARIABLE
from precision_lint.config.settings import Target
from precision_lint.source.document import SourceError
from precision_lint.source.loading import load

SETS_VARIABLE = f"sets {VARIABLE}"
TARGET_OF: dict[str, Target] = {
    "imports tf_keras": "keras2",
    SETS_VARIABLE: "keras2",
    "uses keras.ops": "keras3",
}
_WORDS = dict(zip(TARGET_OF, ("tf_keras", VARIABLE, "ops"), strict=True))
_TELLING = frozenset(_WORDS.values())
_DOING = frozenset({ast.Import, ast.ImportFrom, ast.Attribute, ast.Assign, ast.Call})


class Choice(NamedTuple):
    """A target, and the reason for it, worded to follow "because"."""

    target: Target
    reason: str


def proof_in(tree: ast.Module, words: Set[str]) -> Choice | None:
    """The one target that code needs."""
    return proof_by(_deeds(tree, words if "keras" in words else words - {"ops"}))


def proof_by(signals: tuple[str, ...]) -> Choice | None:
    """The target of a file that does these things, if they agree."""
    if len({TARGET_OF[deed] for deed in signals}) != 1:
        return None
    return Choice(TARGET_OF[signals[0]], f"the file {signals[0]}")


def hints_in(path: Path, data: bytes) -> tuple[str, ...]:
    """The keys of `TARGET_OF` that a file's bytes suggest."""
    uses_ops = re.search(rb"keras(?:\W+|\s+import\b[^)]{0,999}?\b)ops\b", data)
    found = b"tf_keras" in data, VARIABLE.encode() in data, uses_ops
    return tuple(deed for deed, suggested in zip(TARGET_OF, found, strict=True) if suggested)


def signals_in(path: Path, data: bytes) -> tuple[str, ...]:
    """Those that hold for it. It is parsed only if its bytes suggest one."""
    words = {_WORDS[deed] for deed in hints_in(path, data)}
    try:
        return _deeds(load(path, data).parse(), words) if words else ()
    except SourceError:
        return ()


def _deeds(tree: ast.Module, words: Set[str]) -> tuple[str, ...]:
    """What code does outside any `if` or `try` that could guard it."""
    found: set[str | None] = set()
    pending: list[ast.AST] = [tree] if words & _TELLING else []
    only_imports = words & _TELLING == {"tf_keras"}
    for node in pending:
        if type(node) in _DOING:
            found.add(_deed(node))
        guards = isinstance(node, ast.If) and "__name__" not in ast.dump(node.test)
        if not guards and not isinstance(node, ast.Try):
            pending += getattr(node, "body", ()) if only_imports else ast.iter_child_nodes(node)
    return tuple(deed for deed in TARGET_OF if deed in found)


def _deed(node: ast.AST) -> str | None:
    names = []
    if isinstance(node, ast.Import | ast.ImportFrom):
        home = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
        names = [f"{home}{alias.name}." for alias in node.names]
        if any(name.startswith("tf_keras.") for name in names):
            return "imports tf_keras"
    elif isinstance(node, ast.Attribute) and node.attr == "ops":
        names = [f"{ast.unparse(node)}."]
    if any(n.startswith(("keras.ops.", "tf.keras.ops.", "tensorflow.keras.ops.")) for n in names):
        return "uses keras.ops"
    return SETS_VARIABLE if getattr(_stored(node).get(VARIABLE), "value", None) in ON else None


def _stored(node: ast.AST) -> dict[object, ast.expr]:
    """What a node stores in a mapping under literal keys."""
    match node:
        case ast.Assign([ast.Subscript(_, ast.Constant(key))], value) | ast.Call(
            ast.Attribute(_, "setdefault"), [ast.Constant(key), value]
        ):
            return {key: value}
        case ast.Call(ast.Attribute(_, "update"), [ast.Dict(keys, values)]):
            return {getattr(k, "value", None): v for k, v in zip(keys, values, strict=True)}
        case ast.Call(ast.Attribute(_, "update"), [], keywords):
            return {keyword.arg: keyword.value for keyword in keywords}
    return {}
