"""Inserts or moves the calls that scale a loss and unscale its gradients."""

import ast

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Absorb, Insert
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import events, queries, spelling, training
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.frameworks.keras.training import Step
from precision_lint.interpreter.facts import Facts
from precision_lint.tensors.scaling import Call, GradientsApplied, GradientsTaken
from precision_lint.tensors.tensor import Tensor
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

from . import _gradients


def _scale_loss(draft: Draft, apply: GradientsApplied, step: Step) -> None:
    """Scale the loss of one `tape.gradient`, and unscale for whoever needs true gradients."""
    assert step.flow.taken is not None
    if step.flow.taken.method != "gradient":
        raise NoFix("pass the loss through `scale_loss`: on JAX inside a `keras.StatelessScope`")
    taken, optimizer = step.flow.taken.site, _gradients.receiver(apply.site)
    module = taken.module
    if optimizer.module is not module or optimizer.scope is not taken.scope:
        raise NoFix("pass the optimizer to the code that takes the gradients, and run again")
    keras3 = module.target == "keras3"
    method = f"{optimizer.text}.{'scale_loss' if keras3 else 'get_scaled_loss'}"
    target = Arguments(draft, taken).require(0, "target").value
    block = _tape_block(taken)
    before, after = f"{method}(", ")"
    if any(t.dtype == "float16" for t in step.flow.taken.tensors.of(Tensor)):
        before += f"{spelling.tensorflow(draft, taken, 'cast')}("
        after = style.quoted(module, ', "float32"))')
    if block in taken.ancestors():
        draft.wrap(target, before, after)
    elif isinstance(target.node, ast.Name) and style.owns_its_lines(module, block.body[-1]):
        name = draft.fresh_name(taken, f"scaled_{target.text}")
        draft.add(Insert(taken.at(block), "inside", f"{name} = {before}{target.text}{after}"))
        draft.replace(target, name)
    else:
        raise NoFix("assign the loss to a variable inside the tape, and run again")
    only_applied = not step.flow.touched and _is_only_applied(taken)
    if not keras3 or not only_applied:
        _gradients.unscale_at(draft, taken, optimizer)
    if keras3 and not only_applied:
        _gradients.rescale(draft, apply.site)
    draft.unsafe("the loss is now scaled, which changes the updates")


def _is_only_applied(taken: Site) -> bool:
    if (target := variables.assigned(taken)) is None:
        return bool({"apply", "apply_gradients"} & syntax.words(taken.statement))
    bare = {syntax.called_name(call) for call in syntax.calls_in(taken.scope) if not call.args}
    if bare & {"locals", "vars", "globals"}:  # which hand every variable on
        return False
    return len(variables.reached(target)) == 1


def _tape_block(taken: Site) -> ast.With:
    """The last `with` before a call of `gradient` that opens its tape."""
    tape = _gradients.receiver(taken).text
    blocks = [
        node
        for node in ast.walk(taken.scope)
        if isinstance(node, ast.With) and taken.module.span(node).start < taken.span.start
        for item in node.items
        if taken.module.source(item.optional_vars or item.context_expr) == tape
    ]
    if not blocks:
        raise NoFix("the tape records somewhere else; scale the loss there")
    return max(blocks, key=lambda block: block.lineno)


def _same_optimizer(facts: Facts, apply: GradientsApplied) -> list[Call]:
    return [
        c
        for c in facts.events(GradientsApplied, events.Compiled, events.Minimized)
        if set(c.scalers.items) & set(apply.scalers.items)
    ]


@fixes("PRC301")
def add_loss_scaling(finding: Finding[tuple[GradientsApplied, Step]], draft: Draft) -> None:
    apply, step = finding.subject
    made = step.optimizer.made if step.optimizer else None
    seen = [
        item
        for visit in draft.facts.at(apply.site, GradientsApplied)
        for item in visit.scalers.items
    ]
    if made is None or not all(
        isinstance(o, Optimizer) and o.made and o.made.site == made.site for o in seen
    ):
        raise NoFix("several optimizers arrive here; wrap each where it is made")
    if {call.site for call in _same_optimizer(draft.facts, apply)} != {apply.site}:
        raise NoFix("the optimizer also takes other steps, which must all scale their loss")
    if queries.family(made) == "v1":
        raise NoFix("a `tf.compat.v1` optimizer cannot be wrapped; use a Keras one")
    wrapper = spelling.keras(draft, made.site, "mixed_precision.LossScaleOptimizer")
    draft.wrap(made.site, f"{wrapper}(", ")")
    _scale_loss(draft, apply, step)


@fixes("PRC302")
def scale_loss(finding: Finding[tuple[GradientsApplied, Step]], draft: Draft) -> None:
    apply, step = finding.subject
    steps = [
        s
        for visit in draft.facts.at(apply.site, GradientsApplied)
        for s in training.steps(visit, disabled=True)
    ]
    if finding.site.module.target == "keras2" and not all(s.scales for s in steps):
        raise NoFix("the optimizer is not always wrapped; scale under an `isinstance` test")
    if len({s.flow.taken.site for s in steps if s.flow.taken}) > 1:
        raise NoFix("gradients of several losses are applied together; scale each of them")
    _scale_loss(draft, apply, step)


@fixes("PRC303")
def unscale(finding: Finding[Step], draft: Draft) -> None:
    flow = finding.subject.flow
    assert flow.taken is not None and flow.scaled is not None
    if flow.native or finding.site.module.target == "keras3":
        raise NoFix("on Keras 3, scale with the `scale_loss` of the optimizer that applies them")
    steps = [
        s
        for visit in draft.facts.at(finding.site, GradientsApplied)
        for s in training.steps(visit, disabled=True)
    ]
    if not all(step.flow.scaled for step in steps):
        raise NoFix("the loss is not always scaled; unscale under the same condition")
    draft.unsafe("the updates shrink by the loss scale")
    _gradients.unscale_at(draft, flow.taken.site, _gradients.receiver(flow.scaled.site))


@fixes("PRC304")
def unscale_once(finding: Finding[tuple[GradientsApplied, Step]], draft: Draft) -> None:
    apply, step = finding.subject
    draft.unsafe("the updates grow by the loss scale")
    if step.flow.scaled is None and not step.by_hand:
        raise NoFix("pass the loss through `get_scaled_loss` inside the tape")
    if finding.site == apply.site:
        _gradients.rescale(draft, apply.site)
    else:
        _gradients.remove_call(draft, finding.site)


@fixes("PRC305")
def move_into_tape(finding: Finding[None], draft: Draft) -> None:
    site, module = finding.site, finding.site.module
    statement = site.statement
    siblings = site.block
    block = siblings[siblings.index(statement) - 1] if siblings[0] is not statement else None
    movable = isinstance(statement, ast.Assign) and statement.value is site.node
    if not (
        movable
        and isinstance(block, ast.With)
        and any(_opens_a_tape(draft.facts, site.at(block), item) for item in block.items)
    ):
        raise NoFix("it is not a statement of its own right after the block")
    if not style.owns_its_lines(module, statement) or not style.owns_its_lines(
        module, block.body[0]
    ):
        raise NoFix("put each statement on a line of its own, and run again")
    if "unconnected_gradients" in syntax.words(site.scope):
        draft.unsafe("the gradients were zero, and did not raise; now the model learns")
    draft.add(Absorb(site.at(block)))


def _opens_a_tape(facts: Facts, block: Site, item: ast.withitem) -> bool:
    """Whether the gradients of the same function are taken from what a `with` opens."""
    taken = [call.site for call in facts.events(GradientsTaken) if call.site.scope is block.scope]
    tapes = [call.receiver.node for call in taken if call.receiver]
    return any(syntax.same(tape, item.optional_vars or item.context_expr) for tape in tapes)


@fixes("PRC307")
def unscale_first(finding: Finding[list[tuple[GradientsApplied, Step]]], draft: Draft) -> None:
    applied = finding.subject
    if not applied:
        raise NoFix("unscale the inner tape's gradients, or do not scale what it differentiates")
    flow = applied[0][1].flow
    steps = [step for apply, _ in applied for step in training.steps(apply, disabled=True)]
    if flow.taken is None or flow.scaled is None or not all(step.flow.scaled for step in steps):
        raise NoFix("the loss is not always scaled; unscale under the same condition")
    keras3 = finding.site.module.target == "keras3"
    if keras3 != flow.native:
        raise NoFix("migrate the scaling methods first")
    draft.unsafe("the true gradients are clipped or measured, which changes the updates")
    _gradients.unscale_at(draft, flow.taken.site, _gradients.receiver(flow.scaled.site))
    for apply, step in applied:
        if keras3:
            _gradients.rescale(draft, apply.site)
        elif step.flow.unscaled is not None:
            _gradients.remove_call(draft, step.flow.unscaled.site)
