"""Runs statements. Each handler returns whether control goes on to the next statement."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from precision_lint.interpreter import (
    branches,
    contexts,
    definitions,
    imports,
    loops,
    operators,
    scopes,
)
from precision_lint.interpreter.assignments import assign, watch
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Frame, Postponed
from precision_lint.interpreter.state import Arm
from precision_lint.interpreter.values import (
    DISABLED,
    NONE,
    Const,
    Unknown,
    Value,
    answer_to,
    one,
    unknown,
)
from precision_lint.workspace import syntax


def _block(vm: Machine, block: Sequence[ast.stmt], frame: Frame) -> Value | None:
    return NONE if vm.execute(block, frame) else None


def _is_aside(vm: Machine, frame: Frame) -> bool:
    """Whether checks and messages can be passed over, since they hold nothing to migrate."""
    return frame.module is not vm.root and not vm.role(frame.module).involved


def other(vm: Machine, node: ast.stmt, frame: Frame) -> bool:
    for child in ast.iter_child_nodes(node) if not _is_aside(vm, frame) else ():
        if isinstance(child, ast.expr):
            vm.evaluate(child, frame)
    return not isinstance(node, ast.Raise)


def _expression(vm: Machine, node: ast.Expr, frame: Frame) -> bool:
    value = node.value
    if isinstance(value, ast.Call) and _is_logging(value, frame):
        for argument in value.args:
            vm.evaluate(argument, frame)
    elif not isinstance(value, ast.Constant) and not _extends_a_table(vm, value, frame):
        vm.evaluate(value, frame)
    return True


def _is_logging(call: ast.Call, frame: Frame) -> bool:
    """Whether it is a method of what `_can_wait`, so that the logger need not be made."""
    holder = getattr(getattr(call.func, "value", None), "id", None)
    while holder not in frame.cells and frame.parent:
        frame = frame.parent
    logger = frame.cells.get(holder, NONE).only(Postponed)
    return logger is not None and isinstance(logger.site.node, ast.Call)


def _extends_a_table(vm: Machine, node: ast.expr, frame: Frame) -> bool:
    """Whether an import adds plain text to a dictionary. If that were another module's, each entry
    point would need its own copy of both.
    """
    if not frame.is_importing or syntax.called_name(node) != "update" or not _is_aside(vm, frame):
        return False
    texts = [getattr(each, "value", 0) for each in getattr(syntax.argument(node, 0), "values", ())]
    return len(texts) > 2 and all(
        type(text) is str and not vm.framework.is_relevant(Const(text)) for text in texts
    )


def _assign(vm: Machine, node: ast.Assign, frame: Frame) -> bool:
    if frame.is_importing and _can_wait(vm, node, frame):
        value = one(Postponed(frame.module.sites[node.value], frame))
    elif frame.is_importing and _decorates(node) and _is_aside(vm, frame):
        value = definitions.redecorated(vm, node.value, frame)
    else:
        value = vm.evaluate(node.value, frame)
    for target in node.targets:
        assign(vm, target, value, frame)
    return True


def _can_wait(vm: Machine, node: ast.Assign, frame: Frame) -> bool:
    """Nearly every module has `logger = get_logger(__name__)`, and few runs use it."""
    call, module = node.value, frame.module
    if not isinstance(call, ast.Call) or call.keywords or not isinstance(node.targets[0], ast.Name):
        return False
    is_of_module = [syntax.dotted(each) for each in call.args] == [("__name__",)]
    return is_of_module and module.path not in vm.group.registrants


def _decorates(node: ast.Assign) -> bool:
    """As `Model = documented(Model)` does."""
    given = syntax.argument(node.value, 0)
    return isinstance(given, ast.Name) and syntax.dotted(node.targets[0]) == (given.id,)


def _annotated(vm: Machine, node: ast.AnnAssign, frame: Frame) -> bool:
    definitions.annotation(vm, node.annotation, frame)
    if node.value is not None:
        assign(vm, node.target, definitions.field(vm, node.value, frame), frame)
    return True


def _augmented(vm: Machine, node: ast.AugAssign, frame: Frame) -> bool:
    operands = [
        (frame.module.sites[side], vm.evaluate(side, frame)) for side in (node.target, node.value)
    ]
    result = operators.binary(vm, node.op, operands, frame.module.sites[node])
    assign(vm, node.target, result, frame)
    return True


def _return(vm: Machine, node: ast.Return, frame: Frame) -> bool:
    result = NONE if node.value is None else vm.evaluate(node.value, frame)
    if frame.module is vm.watched:
        watch(vm, node, result, frame)
    if frame.exits is not None:
        _clean_up(frame, 0)
        vm.state.leave(frame.exits, result, skip=None if frame.captured else frame.cells)
    return False


def _if(vm: Machine, node: ast.If, frame: Frame) -> bool:
    if frame.parent is None and frame.module is not vm.root and syntax.tests_for_main(node.test):
        return vm.execute(node.orelse, frame)
    if (
        type(node.body[0]) is ast.Raise
        and not node.orelse
        and vm.is_in_layer
        and _is_aside(vm, frame)
    ):
        return True  # It only checks its arguments.
    test = vm.evaluate(node.test, frame)
    versioned = branches.is_versioned(vm, test)

    def arm(block: list[ast.stmt]) -> Value | None:
        branches.narrow_to_none(vm, node.test, block is node.body, frame)
        result = _block(vm, block, frame)
        if versioned:
            branches.mark_versioned(vm, block, frame)
        return result

    bodies = partial(arm, node.body), partial(arm, node.orelse)
    finished = branches.branch(vm, frame, test, bodies, (node.body, node.orelse)) is not None
    if versioned and not finished:
        block = frame.module.sites[node].block
        branches.rule_out(vm, frame, block[block.index(node) + 1 :])
    return finished


def _jump(vm: Machine, node: ast.Break | ast.Continue, frame: Frame) -> bool:
    if frame.loop is not None:
        whole, turn, outside = frame.loop
        _clean_up(frame, outside)
        vm.state.leave(turn if isinstance(node, ast.Continue) else whole, NONE)
    return False


def _clean_up(frame: Frame, outside: int) -> None:
    """Run what leaving would run, but for the first few."""
    cleanups = frame.cleanups
    for index in range(len(cleanups) - 1, outside - 1, -1):
        frame.cleanups = cleanups[:index]
        cleanups[index]()
    frame.cleanups = cleanups


def _with(vm: Machine, node: ast.With | ast.AsyncWith, frame: Frame) -> bool:
    outside = frame.cleanups
    for item in node.items:
        manager = vm.evaluate(item.context_expr, frame)
        entered, leave = contexts.enter(vm, manager, frame.module.sites[item.context_expr])
        frame.cleanups += (leave,)
        if item.optional_vars is not None:
            assign(vm, item.optional_vars, entered, frame)
    # A context manager such as `pytest.raises` swallows what its body raises.
    finished = vm.execute(node.body, frame) or isinstance(node.body[-1], ast.Raise)
    if finished:
        _clean_up(frame, len(outside))
    frame.cleanups = outside
    return finished


def _try(vm: Machine, node: ast.Try, frame: Frame) -> bool:
    outside = frame.cleanups
    frame.cleanups += (partial(vm.execute, node.finalbody, frame),)
    finished = _attempt(vm, node, frame)
    frame.cleanups = outside
    if not finished and node.finalbody:
        with vm.state.undone():  # an exception runs it too
            vm.execute(node.finalbody, frame)
    return finished and vm.execute(node.finalbody, frame)


def _attempt(vm: Machine, node: ast.Try, frame: Frame) -> bool:
    chosen = branches.chosen_by_version(vm, node, frame)
    if chosen is not None:
        finished = vm.execute(chosen, frame)
        branches.mark_versioned(vm, chosen, frame)
        return finished
    outcome = Unknown()
    main = partial(_block, vm, [*node.body, *node.orelse], frame)
    arms: list[Arm] = [([frozenset({(outcome.derive(Const(-1)), True)})], main)]
    for index, handler in enumerate(node.handlers):
        if not branches.only_catches_imports(handler):
            taken = frozenset({(outcome.derive(Const(index)), True)})
            arms.append(([taken], partial(_handle, vm, handler, frame)))
        elif branches.visits_disabled(vm, frame):
            with vm.state.undone(DISABLED):
                _handle(vm, handler, frame)
    return (vm.state.fork(arms) if len(arms) > 1 else main()) is not None


def _handle(vm: Machine, handler: ast.ExceptHandler, frame: Frame) -> Value | None:
    if handler.name:
        scopes.bind(vm, handler.name, unknown(), frame)
    return _block(vm, handler.body, frame)


def _match(vm: Machine, node: ast.Match, frame: Frame) -> bool:
    subject = vm.evaluate(node.subject, frame)

    def matches(pattern: ast.pattern) -> Value:
        if isinstance(pattern, ast.MatchValue):
            return operators.equal(vm, subject, vm.evaluate(pattern.value, frame))
        for part in ast.walk(pattern):
            name = getattr(part, "name", None) or getattr(part, "rest", None)
            if name:
                scopes.bind(vm, name, unknown(), frame)
            elif isinstance(part, ast.MatchClass):
                vm.evaluate(part.cls, frame)
        wildcard = isinstance(pattern, ast.MatchAs) and pattern.pattern is None
        return Value(((Const(True), frozenset()),)) if wildcard else answer_to(Unknown())

    def cases(rest: list[ast.match_case]) -> Value | None:
        if not rest:
            return NONE
        test = matches(rest[0].pattern)
        if rest[0].guard is not None:
            vm.evaluate(rest[0].guard, frame)
            test = unknown()
        bodies = partial(_block, vm, rest[0].body, frame), partial(cases, rest[1:])
        return branches.branch(vm, frame, test, bodies, (rest[0].body, rest[1:]))

    return cases(node.cases) is not None


HANDLERS: dict[type, Callable[[Machine, Any, Frame], bool]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Return: _return,
    ast.If: _if,
    ast.For: loops.loop,
    ast.AsyncFor: loops.loop,
    ast.While: loops.loop,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Try: _try,
    getattr(ast, "TryStar", ast.Try): _try,
    ast.Match: _match,
    ast.Global: scopes.declare,
    ast.Nonlocal: scopes.declare,
    ast.Import: imports.statement,
    ast.ImportFrom: imports.statement,
    ast.FunctionDef: definitions.statement,
    ast.AsyncFunctionDef: definitions.statement,
    ast.ClassDef: definitions.statement,
}
