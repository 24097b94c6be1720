"""Runs statements. Each handler returns whether control goes on to the next statement."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from precision_lint.analysis import definitions, guards, imports, operators, scopes
from precision_lint.analysis.containers import element_of, exact_elements
from precision_lint.analysis.objects import Frame
from precision_lint.analysis.state import Arm
from precision_lint.analysis.values import (
    DORMANT,
    NONE,
    Const,
    Unknown,
    Value,
    answer_to,
    either,
    unknown,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

MAX_UNROLLED = 4


def _block(run: Run, block: Sequence[ast.stmt], frame: Frame) -> Value | None:
    return NONE if run.execute(block, frame) else None


def other(run: Run, node: ast.stmt, frame: Frame) -> bool:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            run.evaluate(child, frame)
    return not isinstance(node, ast.Raise)


def _expression(run: Run, node: ast.Expr, frame: Frame) -> bool:
    if not isinstance(node.value, ast.Constant):
        run.evaluate(node.value, frame)
    return True


def _assign(run: Run, node: ast.Assign, frame: Frame) -> bool:
    value = run.evaluate(node.value, frame)
    for target in node.targets:
        scopes.assign(run, target, value, frame)
    return True


def _annotated(run: Run, node: ast.AnnAssign, frame: Frame) -> bool:
    definitions.annotation(run, node.annotation, frame)
    if node.value is not None:
        scopes.assign(run, node.target, definitions.field(run, node.value, frame), frame)
    return True


def _augmented(run: Run, node: ast.AugAssign, frame: Frame) -> bool:
    operands = [(side, run.evaluate(side, frame)) for side in (node.target, node.value)]
    result = operators.binary(run, node.op, operands, frame.site(node))
    scopes.assign(run, node.target, result, frame)
    return True


def _return(run: Run, node: ast.Return, frame: Frame) -> bool:
    result = NONE if node.value is None else run.evaluate(node.value, frame)
    if frame.exits is not None:
        run.state.leave(frame.exits, result, skip=None if frame.captured else frame.cells)
    return False


def _if(run: Run, node: ast.If, frame: Frame) -> bool:
    test = run.evaluate(node.test, frame)
    versioned = guards.is_versioned(run, test)

    def arm(block: list[ast.stmt]) -> Value | None:
        result = _block(run, block, frame)
        if versioned:
            guards.mark_versioned(run, block, frame)
        return result

    bodies = partial(arm, node.body), partial(arm, node.orelse)
    return guards.branch(run, frame, test, bodies, (node.body, node.orelse)) is not None


def _loop(run: Run, node: ast.For | ast.AsyncFor | ast.While, frame: Frame) -> bool:
    """Unroll a short loop over known elements. Run any other once, or twice if it sets a policy."""
    state = run.state
    outer, path = frame.loop, state.path
    elements: Sequence[Value] | None = None
    element = NONE
    if not isinstance(node, ast.While):
        iterable = run.evaluate(node.iter, frame)
        elements, element = exact_elements(run, iterable), element_of(run, iterable)
    whole = state.open()

    def iterate(value: Value) -> Value | None:
        turn = state.open()
        frame.loop = whole, turn
        if isinstance(node, ast.While):
            run.evaluate(node.test, frame)
        else:
            scopes.assign(run, node.target, value, frame)
        if run.execute(node.body, frame):
            state.leave(turn, NONE)
        return state.close(turn)

    near = guards.visits_dormant(run, frame)
    if elements and len(elements) <= (MAX_UNROLLED if near else 1) and outer is None:
        finished = all(iterate(value) is not None for value in elements)
    else:
        _forget_counters(run, node, frame)
        policy = run.keras.policy.items
        finished = iterate(element) is not None
        if finished and run.keras.policy.items != policy:
            finished = iterate(element) is not None
        _forget_counters(run, node, frame)
    frame.loop = outer
    if not finished:
        state.path = path
    if run.execute(node.orelse, frame) and (finished or not whole.endings):
        state.leave(whole, NONE)
    state.close(whole)
    state.path = path
    return True


def _forget_counters(run: Run, loop: ast.For | ast.AsyncFor | ast.While, frame: Frame) -> None:
    """A constant that the loop reassigns is not the same on every turn."""
    for name, augmented in _assigned_in(loop):
        old = frame.cells.get(name)
        if old is not None and old.literal() is not ...:
            run.state.write(frame.cells, name, unknown() if augmented else either([old, unknown()]))


@lru_cache(maxsize=512)
def _assigned_in(loop: ast.For | ast.AsyncFor | ast.While) -> list[tuple[str, bool]]:
    """The variables that a loop assigns, and whether it does so with `+=` or the like."""
    found = []
    pending: list[ast.AST] = list(loop.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Assign):
            found += [(target.id, False) for target in node.targets if isinstance(target, ast.Name)]
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.append((node.target.id, True))
        for field in ("body", "orelse", "handlers", "finalbody"):
            pending.extend(getattr(node, field, ()))
    return found


def _jump(run: Run, node: ast.Break | ast.Continue, frame: Frame) -> bool:
    if frame.loop is not None:
        run.state.leave(frame.loop[isinstance(node, ast.Continue)], NONE)
    return False


def _with(run: Run, node: ast.With | ast.AsyncWith, frame: Frame) -> bool:
    exits = []
    for item in node.items:
        entered, leave = run.keras.enter(run.evaluate(item.context_expr, frame))
        exits.append(leave)
        if item.optional_vars is not None:
            scopes.assign(run, item.optional_vars, entered, frame)
    finished = run.execute(node.body, frame)
    for leave in reversed(exits):
        leave()
    # A context manager such as `pytest.raises` swallows what its body raises.
    return finished or isinstance(node.body[-1], ast.Raise)


def _try(run: Run, node: ast.Try, frame: Frame) -> bool:
    chosen = guards.chosen_by_version(run, node, frame)
    if chosen is not None:
        finished = run.execute(chosen, frame)
        guards.mark_versioned(run, chosen, frame)
        return run.execute(node.finalbody, frame) and finished
    outcome = Unknown()
    main = partial(_block, run, [*node.body, *node.orelse], frame)
    arms: list[Arm] = [([frozenset({(outcome.derive(Const(-1)), True)})], main)]
    for index, handler in enumerate(node.handlers):
        if not guards.only_catches_imports(handler):
            taken = frozenset({(outcome.derive(Const(index)), True)})
            arms.append(([taken], partial(_handle, run, handler, frame)))
        elif guards.visits_dormant(run, frame):
            with run.state.undone(DORMANT):
                _handle(run, handler, frame)
    finished = (run.state.fork(arms) if len(arms) > 1 else main()) is not None
    return run.execute(node.finalbody, frame) and finished


def _handle(run: Run, handler: ast.ExceptHandler, frame: Frame) -> Value | None:
    if handler.name:
        scopes.bind(run, handler.name, unknown(), frame)
    return _block(run, handler.body, frame)


def _match(run: Run, node: ast.Match, frame: Frame) -> bool:
    subject = run.evaluate(node.subject, frame)

    def matches(pattern: ast.pattern) -> Value:
        if isinstance(pattern, ast.MatchValue):
            return operators.equal(run, subject, run.evaluate(pattern.value, frame))
        for part in ast.walk(pattern):
            name = getattr(part, "name", None) or getattr(part, "rest", None)
            if name:
                scopes.bind(run, name, unknown(), frame)
            elif isinstance(part, ast.MatchClass):
                run.evaluate(part.cls, frame)
        wildcard = isinstance(pattern, ast.MatchAs) and pattern.pattern is None
        return Value(((Const(True), frozenset()),)) if wildcard else answer_to(Unknown())

    def cases(rest: list[ast.match_case]) -> Value | None:
        if not rest:
            return NONE
        test = matches(rest[0].pattern)
        if rest[0].guard is not None:
            run.evaluate(rest[0].guard, frame)
            test = unknown()
        bodies = partial(_block, run, rest[0].body, frame), partial(cases, rest[1:])
        return guards.branch(run, frame, test, bodies, (rest[0].body, rest[1:]))

    return cases(node.cases) is not None


HANDLERS: dict[type, Callable[[Run, Any, Frame], bool]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Return: _return,
    ast.If: _if,
    ast.For: _loop,
    ast.AsyncFor: _loop,
    ast.While: _loop,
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
    ast.FunctionDef: definitions.function,
    ast.AsyncFunctionDef: definitions.function,
    ast.ClassDef: definitions.klass,
}
