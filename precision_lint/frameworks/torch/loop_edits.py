"""Puts a PyTorch training loop's forward passes in regions, and its steps through a scaler."""

import ast
from collections.abc import Callable, Iterable, Sequence

from precision_lint.editing import style
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Define, Enclose
from precision_lint.findings import NoFix
from precision_lint.frameworks.torch import guesses
from precision_lint.interpreter.events import Event
from precision_lint.training import history
from precision_lint.training.events import Backward, GradientRead, Measured, Stepped
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_BARRIERS = frozenset({"backward", "step", "scale_loss"})


def receiver(call: Site) -> Site:
    if call.receiver is None:
        raise NoFix(f"the method is called indirectly at {call}; make the change by hand")
    return call.receiver


def optimizer_of(step: Stepped) -> Site:
    given = syntax.argument(step.site.node, 0, "optimizer") if step.scaler else None
    found = step.site.at(given) if given else receiver(step.site)
    if not style.is_simple(found.node):
        raise NoFix(f"assign the optimizer at {found} to a variable, and run again")
    return found


def define_above(draft: Draft, site: Site, statement: str) -> None:
    """Add a statement to the top level, above the definition that holds a site."""
    module = site.module
    top = [site.node, *site.ancestors()][-2]
    first = next(iter(syntax.decorators(top)), top)
    draft.add(Define(module.top, module.lines(module.span(first)).start, statement, 0))


def scale(draft: Draft, scaler: str, backward: Site) -> None:
    if syntax.called_name(backward.node) != "backward" or syntax.argument(backward.node, 0):
        raise NoFix(f"the backward pass at {backward} is given tensors; scale them by hand")
    draft.wrap(receiver(backward), f"{scaler}.scale(", ")")


def unscale_before(draft: Draft, scaler: str, use: Event, step: Stepped, backward: Event) -> None:
    """The call goes where it runs just once for each step."""
    call = f"{scaler}.unscale_({optimizer_of(step).text})"
    refusal = NoFix(
        f"unscale once for the step at {step.site}, before the gradients' use at {use.site}"
    )
    if use.order < backward.order:
        raise refusal
    if use.site.scope is not step.site.scope:
        last = [n for n in (backward.site.node, *backward.site.ancestors()) if n in step.site.block]
        if not last:
            raise refusal
        draft.before(step.site.at(step.site.block[step.site.block.index(last[0]) + 1]), call)
        return
    around = [step.site.node, *step.site.ancestors()]
    ours = [n for n in (use.site.node, *use.site.ancestors()) if isinstance(n, ast.stmt)]
    anchor = use.site.at([node for node in ours if node not in around][-1])
    theirs = [n for n in around[: around.index(anchor.parent)] if isinstance(n, ast.stmt)]
    guard = theirs[-1]
    if guard is step.site.statement and guard in anchor.block:
        draft.before(anchor, call)
    elif (
        isinstance(guard, ast.If)
        and step.site.statement in guard.body
        and style.is_simple(guard.test)
    ):
        draft.before(anchor, f"if {anchor.at(guard.test).text}:", f"    {call}")
    else:
        raise refusal


def update_after(draft: Draft, scaler: str, step: Stepped, backward: Event) -> None:
    """If the step is in a loop over optimizers, the call follows that loop."""
    inner = step.iterations[len(history.shared(step, backward)) :]
    loop = next((turn.loop for turn in inner if turn.loop.scope is step.site.scope), None)
    draft.after(loop or step.site, f"{scaler}.update()")


def step_through(draft: Draft, scaler: str, step: Stepped) -> None:
    if step.site.node_as(ast.Call).args or step.site.node_as(ast.Call).keywords:
        raise NoFix(f"a scaler takes no closure, as the step at {step.site} does; use bfloat16")
    draft.replace(step.site, f"{scaler}.step(", optimizer_of(step), ")")


def protect(draft: Draft, scaler: str, events: Sequence[Event]) -> None:
    """Take the steps among the events through a scaler, and unscale for what looks at gradients."""
    moves = [
        event for event in events if isinstance(event, Backward | Measured | Stepped | GradientRead)
    ]
    measures: list[Event] = []
    backward: Event | None = None
    first = 0
    for move, following in zip(moves, [*moves[1:], None], strict=True):
        if isinstance(move, Backward):
            backward, first = move, first or move.order
        elif isinstance(move, Measured | GradientRead):
            measures.append(move)
        elif backward is not None:
            own = [m for m in measures if m.order > first and _concerns(m, move)]
            if own:
                unscale_before(draft, scaler, own[0], move, backward)
            step_through(draft, scaler, move)
            if following is None or isinstance(following, Backward):
                update_after(draft, scaler, move, backward)
                measures, first = [], 0


def _concerns(use: Event, step: Stepped) -> bool:
    owners = use.owners if isinstance(use, Measured) else None
    return not owners or not step.owners or not owners.isdisjoint(step.owners)


def enclose(draft: Draft, forwards: Iterable[Site], manager: Callable[[Site], str]) -> None:
    """Each region reaches from a forward pass to the last loss that is computed after it."""
    statements = sorted({site.at(site.statement) for site in forwards}, key=lambda s: s.key)
    covered: set[ast.AST] = set()
    for first in statements:
        if covered.intersection((first.node, *first.ancestors())):
            continue
        if _is_a_barrier(first.node) or not style.owns_its_lines(first.module, first.statement):
            raise NoFix(f"give the forward pass at {first} a statement of its own, and run again")
        rest = first.block[first.block.index(first.statement) :]
        end = next((index for index, node in enumerate(rest) if _is_a_barrier(node)), len(rest))
        losses = {name for node in rest[end : end + 1] for name in _differentiated(node)}
        last = max(
            index
            for index, node in enumerate(rest[:end])
            if first.at(node) in statements or _computes_a_loss(node, losses)
        )
        covered.update(rest[: last + 1])
        draft.add(Enclose(first, first.at(rest[last]), f"with {manager(first)}:"))


def _is_a_barrier(statement: ast.AST) -> bool:
    return not _BARRIERS.isdisjoint(map(syntax.called_name, syntax.calls_in(statement)))


def _differentiated(statement: ast.AST) -> set[str]:
    calls = [c for c in syntax.calls_in(statement) if syntax.called_name(c) in _BARRIERS - {"step"}]
    return syntax.identifiers(*calls)


def _computes_a_loss(statement: ast.stmt, losses: set[str]) -> bool:
    if not isinstance(statement, ast.Assign | ast.AugAssign):
        return False
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    called = [syntax.called_name(call) or "" for call in syntax.calls_in(statement)]
    is_a_loss = syntax.variable_name(target) in losses and bool(called)
    return is_a_loss or guesses.LOSS_FUNCTION.fits(*called)
