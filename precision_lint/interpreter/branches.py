"""Decides which arms of a conditional or `try` can run.

An arm that the target's version rules out is dead and is never visited. One that the program's
own constants rule out is disabled: it is visited, because it still has to be migrated.
"""

import ast
from collections.abc import Callable, Sequence

from precision_lint.interpreter.events import RuledOut
from precision_lint.interpreter.machine import DryRun, Machine
from precision_lint.interpreter.objects import (
    Api,
    Bound,
    Class,
    Frame,
    Function,
    Instance,
    Mapping,
    Method,
    Partial,
    ProjectModule,
    Seq,
)
from precision_lint.interpreter.state import Arm
from precision_lint.interpreter.values import (
    ALWAYS,
    DISABLED,
    NEVER,
    NONE,
    Answer,
    Condition,
    Const,
    Number,
    Overflow,
    Unknown,
    Value,
    add_condition,
    answer_to,
    compatible,
    const,
    one,
)
from precision_lint.workspace import syntax

_IMPORT_ERRORS = frozenset({"ImportError", "ModuleNotFoundError"})
_MISSING_NAME_ERRORS = _IMPORT_ERRORS | {"AttributeError"}


def truth(vm: Machine, item: object) -> Value:
    """`bool(item)`."""
    if isinstance(item, Const):
        return const(bool(item.value), item.versioned)
    if isinstance(item, Api) and vm.framework.owns(item):
        return const(True, versioned=item.origin is not None)
    if isinstance(item, Function | Class | Bound | Partial | ProjectModule):
        return const(True)
    if isinstance(item, Instance) and not isinstance(item, Seq | Mapping):
        return const(True)
    return answer_to(vm.question(item))


def opaque(vm: Machine, item: object) -> bool:
    """Whether an item could be anything, None included."""
    if isinstance(item, Api):
        return not vm.framework.owns(item)
    return type(item) in (Method, Unknown, Overflow) or (type(item) is Number and item.optional)


def rule_out(vm: Machine, frame: Frame, nodes: Sequence[ast.AST]) -> None:
    for node in nodes:
        vm.observe(RuledOut(frame.module.sites[node]))


def branch(
    vm: Machine,
    frame: Frame,
    test: Value,
    bodies: tuple[Callable[[], Value | None], Callable[[], Value | None]],
    nodes: tuple[Sequence[ast.AST], Sequence[ast.AST]],
) -> Value | None:
    """Run the first body where the test is true, and the second where it is false."""
    guards: tuple[list[Condition], list[Condition]] = ([], [])
    every: tuple[list[Condition], list[Condition]] = ([], [])
    versioned = True
    path = vm.state.path
    for item, outer in test.options:
        for outcome, inner in _outcomes(vm, item):
            versioned = versioned and outcome.versioned
            condition = outer | inner if inner else outer
            if (not inner or compatible(outer, inner)) and compatible(condition, path):
                every[not outcome.value].append(condition)
                guard = guards[not outcome.value]
                if guard:
                    add_condition(guard, condition)
                else:
                    guard.append(condition)
    # An arm with several alternative conditions keeps only what they share, which may be nothing.
    is_mixed = len(test.options) > 2 or max(map(len, guards)) > 1
    arms: list[Arm] = []
    for index, guard in enumerate(guards):
        if guard and guards[1 - index] and is_mixed:
            known = {(test.question, index == 0), *_ruled_out(every[index], guards[1 - index])}
            guard = [condition | known for condition in guard]
        if guard and (NEVER not in guard[0] or visits_disabled(vm, frame) or not guards[1 - index]):
            arms.append((guard, bodies[index]))
        elif versioned and not guard:
            rule_out(vm, frame, nodes[index])
        elif visits_disabled(vm, frame):
            arms.append(([DISABLED], bodies[index]))
    return vm.state.fork(arms) if arms else bodies[1]()


def narrow_to_none(vm: Machine, test: ast.expr, holds: bool, frame: Frame) -> None:
    """Where `mask is None`, it is no tensor, even if it has too many conditions to show that."""
    match test:
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            value = frame.cells.get(name, NONE)
            if isinstance(op, ast.Is) == holds and any(map(vm.framework.fixpoint_key, value.items)):
                vm.state.write(frame.cells, name, NONE)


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


def _outcomes(vm: Machine, item: object) -> list[tuple[Const, Condition]]:
    """Constants that are as true as the item, which most often is one."""
    return [(item, ALWAYS)] if isinstance(item, Const) else truth(vm, item).cases(Const)


def is_versioned(vm: Machine, test: Value) -> bool:
    for item, _ in test.options:
        if type(item) is Unknown or not _outcomes(vm, item)[0][0].versioned:
            return False
    return True


def visits_disabled(vm: Machine, frame: Frame) -> bool:
    return vm.role(frame.module).involved


def mark_versioned(vm: Machine, block: Sequence[ast.stmt], frame: Frame) -> None:
    """A constant assigned in the arm that the version chose is as good as the version."""
    for node in block:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            for target in node.targets:
                if isinstance(target, ast.Name) and target.id in frame.cells:
                    found = frame.cells[target.id].only(Const)
                    if found is not None:
                        vm.state.write(frame.cells, target.id, one(Const(found.value, True)))


def _trial(vm: Machine, block: Sequence[ast.stmt], frame: Frame, follows_calls: bool) -> DryRun:
    saved = vm.dry_run, frame.exits, frame.loop, frame.cleanups
    vm.dry_run = dry_run = DryRun("set-up" if follows_calls else "nothing")
    frame.exits, frame.loop, frame.cleanups = None, None, ()
    try:
        with vm.state.undone():
            vm.execute(block, frame)
    finally:
        vm.dry_run, frame.exits, frame.loop, frame.cleanups = saved
    return dry_run


def _caught(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return {"Exception"}
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return {kind.id if isinstance(kind, ast.Name) else "" for kind in kinds}


def only_catches_imports(handler: ast.ExceptHandler) -> bool:
    return _caught(handler) <= _IMPORT_ERRORS


def chosen_by_version(vm: Machine, node: ast.Try, frame: Frame) -> list[ast.stmt] | None:
    """If a `try` tests which API exists, the statements that the target runs."""
    broad = _MISSING_NAME_ERRORS | {"Exception", "BaseException", "TypeError"}
    handler = next((h for h in node.handlers if _caught(h) & broad), None)
    if handler is None or not vm.role(frame.module).involved:
        return None
    narrow = _caught(handler) <= _MISSING_NAME_ERRORS
    body = _trial(vm, node.body, frame, narrow)
    if not body.present and not body.missing:
        return None
    fallback = _trial(vm, handler.body, frame, narrow)
    if body.missing:
        # A handler that only gives up is no alternative: the program would lose its settings.
        quiet = all(isinstance(step, ast.Pass | ast.Assign) for step in handler.body)
        if (fallback.present and not fallback.missing) or (quiet and _goes_on(vm, node, frame)):
            rule_out(vm, frame, [*node.body, *node.orelse])
            return handler.body
    elif fallback.missing or narrow:
        rule_out(vm, frame, node.handlers)
        return [*node.body, *node.orelse]
    return None


def _goes_on(vm: Machine, node: ast.Try, frame: Frame) -> bool:
    """Whether later code sets precision up with a name that the target has."""
    later = [
        ast.Expr(found)
        for found in frame.module.parents
        if isinstance(found, ast.Attribute) and found.attr in vm.vocabulary.setters
        if found.lineno > (node.end_lineno or 0) and syntax.dotted(found)
    ]
    trials = (_trial(vm, [statement], frame, False) for statement in later)
    return any(dry_run.present and not dry_run.missing for dry_run in trials)
