"""Takes a loop's backward passes and steps through a new `GradScaler`."""

import ast
from collections.abc import Iterator
from itertools import takewhile

from precision_lint.editing import style
from precision_lint.findings import NoFix
from precision_lint.frameworks.running import Enabling, Script
from precision_lint.frameworks.torch import guesses, loop_edits
from precision_lint.frameworks.torch.enabling import checkpoints
from precision_lint.frameworks.torch.enabling.devices import Devices
from precision_lint.frameworks.torch.enabling.holder import Holder
from precision_lint.frameworks.torch.enabling.loop import Loop, calls_named, nesting
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


def add_scaler(enabling: Enabling, script: Script, loop: Loop, devices: Devices) -> None:
    backwards, steps = _backward_calls(loop), _step_calls(loop)
    optimizers = list(map(loop_edits.receiver, steps))
    holder = Holder(script, loop, devices, optimizers, [*backwards, *steps])
    for call in backwards:
        loop_edits.scale(enabling.draft, holder.at(call), call)
        enabling.explain(call, ".scale(", "scale the loss before the backward pass")
    for call in steps:
        _step(enabling, loop, holder.at(call), call)
    checkpoints.include_scaler(enabling, script, holder, optimizers)
    holder.write(enabling)


def _backward_calls(loop: Loop) -> list[Site]:
    """A branch that the run did not take needs the scaler as much as the one that it took."""
    scopes = dict.fromkeys(each.at(each.scope) for each in loop.statements("backward"))
    return [c for scope in scopes for c in calls_named(scope, "backward") if c.scope is scope.node]


def _step_calls(loop: Loop) -> list[Site]:
    found: dict[Site, None] = {}
    for statement in loop.statements("step"):
        seen = [call.receiver for call in calls_named(statement, "step") if call.receiver]
        if len(seen) != 1 or not style.is_simple(seen[0].node):
            raise NoFix(f"take the optimizer's step at {statement} through a `GradScaler`")
        for call in calls_named(statement.at(statement.scope), "step"):
            name = call.receiver.text if call.receiver and call.scope is statement.scope else ""
            if name == seen[0].text or (guesses.OPTIMIZER.fits(name) and _follows_backward(call)):
                found[call] = None
    if not found:
        raise NoFix("no optimizer's step was found; scale the loss by hand, or use bfloat16")
    return list(found)


def _follows_backward(call: Site) -> bool:
    return any(_calls(call.at(node), "backward") for node in _before(call))


def _step(enabling: Enabling, loop: Loop, scaler: str, call: Site) -> None:
    draft, optimizer = enabling.draft, loop_edits.receiver(call)
    if call.arguments or call.keywords:
        raise NoFix(f"a scaler takes no closure, as the step at {call} does; use bfloat16")

    def differentiates(node: ast.AST) -> bool:
        return loop.has(node, "backward") or _calls(call.at(node), "backward")

    since = takewhile(lambda node: not differentiates(node), _before(call))
    if readers := [node for node in since if loop.has(node, "reading") or _reads_gradients(node)]:
        first = call.at(readers[-1])
        if first.node not in call.block:
            raise NoFix(
                f"unscale once for the step at {call}, before the gradients' use at {first}"
            )
        draft.before(first, f"{scaler}.unscale_({optimizer.text})")
        enabling.explain(
            first, ".unscale_(", "unscale the gradients before they are clipped or read"
        )
    draft.replace(call, f"{scaler}.step(", optimizer, ")")
    words = "step through the scaler, which skips a step whose gradients overflowed"
    enabling.explain(call, f"{scaler}.step(", words)
    # One update follows all the steps that share a backward pass.
    around = list(takewhile(lambda node: not differentiates(node), nesting(call))) or [
        call.statement
    ]
    for node in around:
        block = call.at(node).block
        later = takewhile(lambda each: not differentiates(each), block[block.index(node) + 1 :])
        if any(loop.has(each, "step") for each in later):
            return
    is_one_of_many = isinstance(around[-1], ast.For)
    draft.after(call.at(around[-1]) if is_one_of_many else call, f"{scaler}.update()")


def _before(site: Site) -> Iterator[ast.stmt]:
    """The statements of its function that lead up to a site, nearest first."""
    for node in nesting(site):
        block = site.at(node).block
        yield from reversed(block[: block.index(node)])


def _calls(statement: Site, name: str) -> bool:
    return any(calls_named(statement, name))


def _reads_gradients(statement: ast.AST) -> bool:
    called = (syntax.called_name(call) or "" for call in syntax.calls_in(statement))
    return "grad" in syntax.words(statement) or any(name.startswith("clip_grad") for name in called)
