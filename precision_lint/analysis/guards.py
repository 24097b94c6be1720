"""Decides which arms of a conditional or `try` can run.

An arm that the target's version rules out is dead and is never visited. One that the program's
own constants rule out is dormant: it is visited, because it still has to be migrated.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from precision_lint.analysis.objects import (
    Api,
    Bound,
    Class,
    Frame,
    Function,
    Instance,
    Mapping,
    Method,
    ProjectModule,
    Seq,
)
from precision_lint.analysis.state import Arm
from precision_lint.analysis.values import (
    ALWAYS,
    DORMANT,
    NEVER,
    Answer,
    Condition,
    Const,
    Unknown,
    Value,
    add_condition,
    answer_to,
    compatible,
    const,
    one,
)
from precision_lint.keras import vocabulary

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

_IMPORT_ERRORS = frozenset({"ImportError", "ModuleNotFoundError"})
_MISSING_NAME_ERRORS = _IMPORT_ERRORS | {"AttributeError"}
_STABLE_USE = re.compile(r"set_global_policy|mixed_precision\.(Policy|LossScaleOptimizer)\b")


def truth(run: Run, item: object) -> Value:
    """`bool(item)`."""
    if isinstance(item, Const):
        return const(bool(item.value), item.versioned)
    if isinstance(item, Api) and (item.symbol or item.name.startswith(("tf.", "keras."))):
        return const(True, versioned=item.symbol is not None)
    if isinstance(item, Function | Class | Bound | ProjectModule):
        return const(True)
    if isinstance(item, Instance) and not isinstance(item, Seq | Mapping):
        return const(True)
    return answer_to(run.question(item))


def opaque(run: Run, item: object) -> bool:
    """Whether an item could be anything, None included."""
    if isinstance(item, Api):
        return not item.name.startswith(("tf.", "keras."))
    return isinstance(item, Method) or (isinstance(item, Unknown) and not run.keras.knows(item))


def branch(
    run: Run,
    frame: Frame,
    test: Value,
    bodies: tuple[Callable[[], Value | None], Callable[[], Value | None]],
    nodes: tuple[Sequence[ast.AST], Sequence[ast.AST]],
) -> Value | None:
    """Run the first body where the test is true, and the second where it is false."""
    guards: tuple[list[Condition], list[Condition]] = ([], [])
    every: tuple[list[Condition], list[Condition]] = ([], [])
    versioned = True
    path = run.state.path
    for item, outer in test.options:
        for outcome, inner in _outcomes(run, item):
            versioned = versioned and outcome.versioned
            condition = outer | inner if inner else outer
            if (not inner or compatible(outer, inner)) and compatible(condition, path):
                every[not outcome.value].append(condition)
                guard = guards[not outcome.value]
                if guard:
                    add_condition(guard, condition)
                else:
                    guard.append(condition)
    arms: list[Arm] = []
    for index, guard in enumerate(guards):
        if guard and guards[1 - index] and len(test.options) > 2:
            known = {(test.question, index == 0), *_ruled_out(every[index], guards[1 - index])}
            guard = [condition | known for condition in guard]
        if guard and (NEVER not in guard[0] or visits_dormant(run, frame) or not guards[1 - index]):
            arms.append((guard, bodies[index]))
        elif versioned and not guard:
            if frame.module is run.module:
                run.dead.extend(nodes[index])
        elif visits_dormant(run, frame):
            arms.append(([DORMANT], bodies[index]))
    return run.state.fork(arms) if arms else bodies[1]()


def _ruled_out(ours: list[Condition], theirs: list[Condition]) -> list[Answer]:
    """What the arm for all other choices knows: that the one which was tested for is not made."""
    if len(ours) < 2:
        return []
    choices = {question for c in theirs for question, answer in c if answer and question.rivals}
    return [
        (choice, False)
        for choice in choices
        if not any(compatible(frozenset({(choice, True)}), condition) for condition in ours)
    ]


def _outcomes(run: Run, item: object) -> list[tuple[Const, Condition]]:
    """Constants that are as true as the item, which most often is one."""
    return [(item, ALWAYS)] if isinstance(item, Const) else truth(run, item).cases(Const)


def is_versioned(run: Run, test: Value) -> bool:
    for item, _ in test.options:
        if type(item) is Unknown or not _outcomes(run, item)[0][0].versioned:
            return False
    return True


def visits_dormant(run: Run, frame: Frame) -> bool:
    module = frame.module
    if module not in run.near:
        run.near[module] = run.project.mentions_precision(module.path)
    return run.near[module]


def mark_versioned(run: Run, block: Sequence[ast.stmt], frame: Frame) -> None:
    """A constant assigned in the arm that the version chose is as good as the version."""
    for node in block:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            for target in node.targets:
                if isinstance(target, ast.Name) and target.id in frame.cells:
                    found = frame.cells[target.id].only(Const)
                    if found is not None:
                        run.state.write(frame.cells, target.id, one(Const(found.value, True)))


class Trial:
    """Which symbols a block touches, found by running it without leaving a trace."""

    def __init__(self) -> None:
        self.present = False
        self.missing = False


def _trial(run: Run, block: Sequence[ast.stmt], frame: Frame) -> Trial:
    outer, run.trial = run.trial, Trial()
    trial = run.trial
    exits, loop, dead = frame.exits, frame.loop, len(run.dead)
    frame.exits = frame.loop = None
    with run.state.undone():
        run.execute(block, frame)
    frame.exits, frame.loop, run.trial = exits, loop, outer
    del run.dead[dead:]
    return trial


def _caught(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return {"Exception"}
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return {kind.id if isinstance(kind, ast.Name) else "" for kind in kinds}


def only_catches_imports(handler: ast.ExceptHandler) -> bool:
    return _caught(handler) <= _IMPORT_ERRORS


def chosen_by_version(run: Run, node: ast.Try, frame: Frame) -> list[ast.stmt] | None:
    """If a `try` tests which API exists, the statements that the target runs."""
    broad = _MISSING_NAME_ERRORS | {"Exception", "BaseException", "TypeError"}
    handler = next((h for h in node.handlers if _caught(h) & broad), None)
    if handler is None or not run.project.mentions_precision(frame.module.path):
        return None
    source = frame.module.source(node)
    if not vocabulary.may_name_symbol(source):
        return None
    body, fallback = _trial(run, node.body, frame), _trial(run, handler.body, frame)
    if body.missing:
        # A handler that only gives up is no alternative: the program would lose its policy.
        quiet = all(isinstance(step, ast.Pass | ast.Assign) for step in handler.body)
        later = frame.module.text[frame.module.span(node).end :]
        if (fallback.present and not fallback.missing) or (quiet and _STABLE_USE.search(later)):
            run.dead.extend([*node.body, *node.orelse])
            return handler.body
    elif body.present and (fallback.missing or _caught(handler) <= _MISSING_NAME_ERRORS):
        run.dead.extend(node.handlers)
        return [*node.body, *node.orelse]
    return None
