"""Decides whether a script's error follows from the recorder having cut its training short.

Three kinds of error do. Any other would be raised by the full training too.

    assert accuracy > 0.9                        a result is not good enough yet
    history.history["loss"][49]                  the history has fewer epochs than expected
    model.load_weights("epoch-50.weights.h5")    a checkpoint callback has not written this yet
"""

from __future__ import annotations

import ast
import os
import re
import traceback
from pathlib import Path
from types import FrameType
from typing import Iterable, Iterator

from ..session import Session

_MISSING = r"(?i)no such file|not found|failed to find|does not exist|unable to open"
_TOO_SHORT = r"(?i)same (first dimension|length|size)|length of|shape mismatch|broadcast|empty"
_TOO_SHORT += "|dimensions .* must match"
_HISTORY = {"fit", "history"}
_RESULTS = {*_HISTORY, "evaluate", "predict"}
_NOT_ABOUT_QUALITY = {"dtype", "exists", "isfinite", "isinf", "isnan", "len", "ndim", "shape"}
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def explains(session: Session, error: BaseException) -> bool:
    if not {"shortened", "undone"} & set(session.trace["flags"]):
        return False
    if re.search(_MISSING, str(error)):
        return any(re.search(_pattern(path), str(error)) for path in session.checkpoint_paths)
    failures = [
        _Failure(frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if session.project.real_path(frame.f_code.co_filename).endswith(".py")
    ]
    too_short = isinstance(error, ValueError) and re.search(_TOO_SHORT, str(error))
    if isinstance(error, IndexError) and any(
        each.reads_past(session.most_epochs) for each in failures
    ):
        return False
    if isinstance(error, IndexError) or too_short:
        return any(each.reads_history(each.expressions) for each in failures)
    return bool(failures) and failures[-1].is_about_quality(error)


def _pattern(checkpoint: str) -> str:
    """`best-{epoch:02d}.keras` stands for a file of each epoch."""
    return ".+".join(map(re.escape, re.split(r"\{.*?\}", os.path.basename(checkpoint))))


class _Failure:
    """The statement that was running in one of the project's frames."""

    def __init__(self, frame: FrameType, line: int) -> None:
        self._variables = {**frame.f_globals, **frame.f_locals}
        self._tree = ast.parse(Path(frame.f_code.co_filename).read_bytes())
        self._enclosing = [
            node
            for node in ast.walk(self._tree)
            if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
        ]
        self.expressions = [
            child
            for statement in self._enclosing[-1:]
            for child in ast.iter_child_nodes(statement)
            if isinstance(child, ast.expr)
        ]

    def reads_history(self, expressions: Iterable[ast.AST]) -> bool:
        return bool(_HISTORY & self._sources(expressions))

    def reads_past(self, epochs: int) -> bool:
        """Whether it names an epoch that the full training would not have either."""
        nodes = (node for each in self.expressions for node in ast.walk(each))
        places = (node.slice for node in nodes if isinstance(node, ast.Subscript))
        # Python 3.8 wraps an index in a node of its own.
        values = (getattr(n, "value", None) for place in places for n in ast.walk(place))
        return any(type(value) is int and 0 < epochs <= value for value in values)

    def is_about_quality(self, error: BaseException) -> bool:
        """Whether it is the script's own check of a number that training improves."""
        condition = self._condition(error)
        if condition is None:
            return False
        if _NOT_ABOUT_QUALITY & set(_words(condition)):
            return "len" in _words(condition) and self.reads_history([condition])
        for node in ast.walk(condition):
            if isinstance(node, ast.Compare):
                operands = [node.left, *node.comparators]
                if any(isinstance(op, _ORDERINGS) for op in node.ops):
                    return not all(map(self._is_setting, operands))
                return self._has_one_result(operands)
            if isinstance(node, ast.Call) and len(node.args) >= 2:
                is_ordering = re.search("(?i)less|greater", " ".join(_words(node.func)))
                if is_ordering:
                    return not all(map(self._is_setting, node.args[:2]))
                return self._has_one_result(node.args[:2])
        return False

    def _condition(self, error: BaseException) -> ast.expr | None:
        *outer, statement = self._enclosing or [ast.Pass()]
        if isinstance(statement, ast.Assert):
            return statement.test if isinstance(error, AssertionError) else None
        choices = [node.test for node in ast.walk(statement) if isinstance(node, ast.IfExp)]
        if isinstance(error, SystemExit) and choices:  # `sys.exit(0 if loss < 0.1 else 1)`
            return choices[0]
        if isinstance(statement, ast.Raise) or isinstance(error, SystemExit):
            return outer[-1].test if outer and isinstance(outer[-1], ast.If) else None
        calls_helper = any(word.startswith("assert") for word in _words(statement))
        if isinstance(statement, ast.Expr) and isinstance(error, AssertionError) and calls_helper:
            return statement.value
        return None

    def _has_one_result(self, operands: Iterable[ast.expr]) -> bool:
        """Two results that should be equal, as of a model and its copy, differ at any length."""
        return sum(map(self._is_result, operands)) == 1

    def _is_setting(self, operand: ast.expr) -> bool:
        """Whether it is a literal, an option or an integer, which training does not change."""
        if isinstance(operand, ast.Name):
            return type(self._variables.get(operand.id)) is int and not self._is_result(operand)
        if isinstance(operand, ast.Attribute) and isinstance(operand.value, ast.Name):
            holder = self._variables.get(operand.value.id)
            return type(holder).__name__ in ("Namespace", "FlagValues")
        return isinstance(operand, ast.Constant)

    def _is_result(self, operand: ast.expr) -> bool:
        words = self._sources([operand])
        kinds = (type(self._variables.get(word)) for word in words)
        is_model = (hasattr(kind, "fit") or hasattr(kind, "forward") for kind in kinds)
        return bool(_RESULTS & words) or any(is_model)

    def _sources(self, expressions: Iterable[ast.AST]) -> set[str]:
        """The words in these expressions, and in every assignment to a variable that they read."""
        assigned: dict[str, list[ast.AST]] = {}
        for node in ast.walk(self._tree):
            if isinstance(node, (ast.Assign, ast.AugAssign)) and node not in self._enclosing:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                for name in (word for target in targets for word in _words(target)):
                    assigned.setdefault(name, []).append(node.value)
        words, waiting = set(), list(expressions)
        while waiting:
            for word in _words(waiting.pop()):
                words.add(word)
                waiting += assigned.pop(word, ())
        return words


def _words(tree: ast.AST) -> Iterator[str]:
    """The names and attributes that are read or written."""
    for node in ast.walk(tree):
        if isinstance(node, (ast.Name, ast.Attribute)):
            yield node.id if isinstance(node, ast.Name) else node.attr
