"""Ports a Keras 2 training step, keeping the gradients that each part of it sees."""

import ast
from collections.abc import Sequence

from precision_lint.editing import helpers, spelling, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.editing.helpers import Helper
from precision_lint.engine.registry import mends
from precision_lint.frameworks.findings import Finding, NoFix
from precision_lint.frameworks.keras import events, training, vocabulary
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.facts import Facts, by_site
from precision_lint.interpreter.objects import Function
from precision_lint.interpreter.values import possible
from precision_lint.tensors.scaling import Call, GradientsApplied, GradientsUnscaled, OptimizerCall
from precision_lint.tensors.tensor import scalings_of
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site, Span

from . import _gradients

SHARE = Helper(
    "replica_shares",
    '''
    def replica_shares(grads_and_vars):
        """Split summed gradients evenly, since the optimizer sums over replicas."""
        replicas = $tf.distribute.get_strategy().num_replicas_in_sync
        return [
            (None if g is None else $keras.ops.divide(g, replicas), variable)
            for g, variable in grads_and_vars
        ]
    ''',
)


@mends("PRC120")
def scaling_method(finding: Finding[Sequence[Call]], draft: Draft) -> None:
    site, calls = finding.site, finding.subject
    function = vars(site.node)["func"]
    first = calls[0]
    if not isinstance(first, OptimizerCall):
        name = Arguments(draft, site).require(1, "name").value
        if getattr(function, "id", None) != "hasattr":
            raise NoFix("call `scale_loss`, which every optimizer has")
        draft.replace(name, style.quoted(site.module, '"scale_loss"'))
    elif getattr(function, "attr", None) != first.method:
        raise NoFix("the method is called through another name; call it directly, and run again")
    elif isinstance(first, GradientsUnscaled):
        _unscale(draft, site, draft.facts.at(site, GradientsUnscaled))
    else:
        draft.rename_attribute(site.at(function), "scale_loss")
        for apply in draft.facts.events(GradientsApplied):
            flows = [step.flow for step in training.steps(apply)]
            ours = [flow for flow in flows if flow.scaled is not None and flow.scaled.site == site]
            if ours and all(flow.power > 0 and not flow.manual for flow in ours):
                draft.unsafe("the gradients were applied without unscaling, and Keras 3 unscales")
            elif ours and not any(flow.unscaled for flow in ours):
                raise NoFix("the gradients are unscaled by hand; Keras 3 would unscale them again")


def _applications(
    facts: Facts, calls: Sequence[GradientsUnscaled]
) -> dict[Site, list[GradientsApplied]]:
    """Where the optimizer of these calls, or the gradients that they return, are applied."""
    site = calls[0].site
    optimizers = {item for call in calls for item in call.receiver.items}
    shared = isinstance(_gradients.receiver(site).node, ast.Attribute)
    every, found = by_site(facts.events(GradientsApplied)), {}
    for place, visits in every.items():
        if syntax.called_name(training.receiver_of(place)) == "super":
            continue  # An optimizer of the project's own passes on what it was given.
        flows = [flow for apply in visits for flow in scalings_of(apply.tensors)]
        reached = any(flow.unscaled is not None and flow.unscaled.site == site for flow in flows)
        same = any(not optimizers.isdisjoint(apply.receiver.items) for apply in visits)
        sibling = shared and place.module is site.module and training.same_receiver(place, site)
        if reached or (
            (same or sibling) and not any(flow.unscaled or flow.scaled for flow in flows)
        ):
            found[place] = visits
    return found or {
        place: visits
        for place, visits in every.items()
        if place.module is site.module and place.scope is site.scope
        if place.span > site.span and training.same_receiver(place, site)
    }


def _unscale(draft: Draft, site: Site, calls: Sequence[GradientsUnscaled]) -> None:
    taken = {flow.taken for call in calls for flow in scalings_of(call.tensors)}
    for apply in draft.facts.events(GradientsApplied):
        for flow in (step.flow for step in training.steps(apply)):
            if flow.taken in taken and flow.scaled and flow.power < 0:
                raise NoFix("these gradients are unscaled twice; mend that first")
    applications = _applications(draft.facts, calls)
    if not applications:
        raise NoFix(
            "the gradients are applied out of sight; hand `apply_gradients` the scaled ones, or "
            "multiply these by `optimizer.scale_loss(1.0)` there"
        )
    given = [flow for call in calls for flow in scalings_of(call.tensors)]
    if given and not any(flow.power > 0 or flow.manual for flow in given):
        draft.unsafe("the gradients were not scaled here, so the updates may change")
    direct = _direct_applications(site)
    steps = [
        s
        for visits in applications.values()
        for apply in visits
        for s in training.steps(apply, disabled=True)
    ]
    others = {step.flow.unscaled.site for step in steps if step.flow.unscaled} - {site}
    mixed = any(s.scales and s.untouched_by_scale and possible(s.condition) for s in steps)
    plain = not others and not mixed and not _scale_may_move(calls, applications)
    if direct == set(applications) and plain:
        _gradients.remove_call(draft, site)
        return
    argument = Arguments(draft, site).require(0, "grads")
    helper = helpers.use(draft, site, _gradients.UNSCALE)
    start = Span(
        site.span.start,
        argument.span.start if argument.keyword is None else argument.value.span.start,
    )
    between = site.module.text[Arguments(draft, site).opening + 1 : argument.span.start]
    draft.replace(site, f"{helper}({between}{_gradients.receiver(site).text}, ", span=start)
    for place in applications:
        _gradients.rescale(draft, place)
        draft.ties.add(place)


def _scale_may_move(
    calls: Sequence[GradientsUnscaled], applications: dict[Site, list[GradientsApplied]]
) -> bool:
    """Whether the optimizer takes another step, which may change its scale, before this one."""
    around = set(calls[0].site.ancestors())
    loops = (n for p in applications for n in p.ancestors() if isinstance(n, ast.For | ast.While))
    if not around.issuperset(loops):
        return True
    for call in calls:
        later = [c for c in call.run.history(GradientsApplied) if c.order > call.order]
        own = [c for c in later if not set(c.receiver.items).isdisjoint(call.receiver.items)]
        if own and own[0].site not in applications and possible(call.condition, own[0].condition):
            return True
    return False


def _direct_applications(site: Site) -> set[Site] | None:
    """The calls of `apply_gradients` that get the unscaled gradients, if nothing else does."""
    statement = site.parent
    if not isinstance(statement, ast.Assign):
        uses = [site]
    elif len(statement.targets) == 1 and isinstance(statement.targets[0], ast.Name):
        named = [site.at(node) for node in site.module.names[statement.targets[0].id]]
        inside = [use for use in named if site.scope in use.ancestors()]
        end = site.span.end
        uses = [
            u
            for u in inside
            if isinstance(vars(u.node)["ctx"], ast.Load)
            and (u.span.start >= end or u.scope is not site.scope)
        ]
    else:
        return None
    found = set()
    for use in uses:
        node = use.parent
        if not (
            isinstance(node, ast.Call)
            and getattr(node.func, "id", None) == "zip"
            and node.args[0] is use.node
        ):
            return None
        node = site.module.parents[node]
        if getattr(getattr(node, "func", None), "id", None) in ("list", "tuple") or isinstance(
            node, ast.keyword
        ):
            node = site.module.parents[node]
        applies = syntax.called_name(node) == "apply_gradients"
        if not applies or not training.same_receiver(site.at(node), site):
            return None
        found.add(site.at(node))
    return found


@mends("PRC122")
def keep_updates(finding: Finding[GradientsApplied], draft: Draft) -> None:
    if not training.written_for_keras2(finding.subject):
        draft.unsafe("the updates grow by the loss scale, to what they are on Keras 2")
    if not finding.subject.scalers.has(Optimizer):
        draft.unsafe("it assumes that the optimizer here is one of Keras")
    _gradients.rescale(draft, finding.site)


@mends("PRC121")
def spell_out_minimize(finding: Finding[Call], draft: Draft) -> None:
    site, call = finding.site, finding.subject
    module = site.module
    if not isinstance(site.parent, ast.Expr) or not style.owns_its_lines(module, site.statement):
        raise NoFix("make the call a statement on lines of its own, and run again")
    arguments = Arguments(draft, site)
    loss, variables = arguments.require(0, "loss").value, arguments.require(1, "var_list").value
    given_tape = arguments.find(None, "tape")
    if len(arguments.all) != 2 + (given_tape is not None):
        raise NoFix("its other arguments have no place in `apply_gradients`")
    optimizer = _gradients.receiver(site).text
    scaled, grads = draft.fresh_name(site, "scaled_loss"), draft.fresh_name(site, "gradients")
    lines, weights = [], variables.text
    if given_tape is not None:
        tape, value = given_tape.value.text, loss.text
        lines.append(f"with {tape}:")
    else:
        tape = draft.fresh_name(site, "tape")
        value = f"{loss.text}()" if style.is_primary(loss.node) else f"({loss.text})()"
        if isinstance(loss.node, ast.Lambda):
            value = module.source(loss.node.body)
        lines.append(f"with {spelling.tensorflow(draft, site, 'GradientTape')}() as {tape}:")
    if given_tape is not None and (
        call.args.first("loss").of(Function) or isinstance(loss.node, ast.Lambda)
    ):
        value = f"({loss.text})()"
    lines.append(f"{style.indent_unit(module.text)}{scaled} = {optimizer}.scale_loss({value})")
    if not style.is_simple(variables.node):
        weights = draft.fresh_name(site, "variables")
        listed = (
            module.source(variables.node.body)
            if isinstance(variables.node, ast.Lambda)
            else variables.text
        )
        lines.append(f"{weights} = {listed}")
    lines.append(f"{grads} = {tape}.gradient({scaled}, {weights})")
    lines.append(f"{optimizer}.apply_gradients(zip({grads}, {weights}))")
    draft.replace(site, ("\n" + style.indent_at(module.text, site.span.start)).join(lines))


@mends("PRC128")
def aggregation(finding: Finding[list[GradientsApplied]], draft: Draft) -> None:
    site, calls = finding.site, finding.subject
    arguments = Arguments(draft, site)
    flag = arguments.require(None, *vocabulary.AGGREGATION)
    if not isinstance(flag.value.node, ast.Constant):
        raise NoFix("it is chosen at run time; always pass per-replica gradients instead")
    arguments.remove(flag)
    if bool(flag.value.node.value) == vocabulary.AGGREGATION[flag.keyword or ""]:
        return
    reducing = {run for _, run in draft.facts.observed_in(events.AllReduced)}
    if not all(reducing & {call.run, call.run.before} for call in calls):
        draft.unsafe("it assumes that the gradients are already the same on every replica")
    inner = [
        item for call in calls for o in call.scalers.of(Optimizer) for item in (o, *o.inner.items)
    ]
    made = [item.made for item in inner if isinstance(item, Optimizer) and item.made]
    if any("clip" in keyword for call in made for keyword in call.args.keywords):
        raise NoFix("the optimizer would clip each replica's share; clip the sum by hand instead")
    pairs = arguments.require(0, "grads_and_vars")
    draft.wrap(pairs.value, f"{helpers.use(draft, site, SHARE)}(", ")")
