"""Ports a Keras 2 training step, keeping the gradients that each part of it sees."""

import ast
from collections.abc import Sequence

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import escapes, events, helpers, spelling, training, vocabulary
from precision_lint.frameworks.keras.helpers import Helper
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.facts import Facts, by_site
from precision_lint.interpreter.objects import Bound, Function
from precision_lint.interpreter.values import NONE, possible
from precision_lint.tensors.scaling import (
    Call,
    GradientsApplied,
    GradientsUnscaled,
    LossScaled,
    OptimizerCall,
)
from precision_lint.tensors.tensor import scalings_of
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site
from precision_lint.workspace.variables import lookup

from . import _gradients
from ._names import replace_callee

SHARE = Helper(
    "replica_shares",
    '''
    def replica_shares(grads_and_vars, summed=True):
        """Split summed gradients evenly, since the optimizer sums over replicas."""
        if not summed:
            return grads_and_vars
        replicas = $tf.distribute.get_strategy().num_replicas_in_sync
        return [
            (None if g is None else $keras.ops.divide(g, replicas), variable)
            for g, variable in grads_and_vars
        ]
    ''',
)
BUILD_AND_SCALE = Helper(
    "build_and_scale",
    '''
    def build_and_scale(optimizer, loss, variables):
        """Scale a loss. A tf.function follows the scale only of a built optimizer."""
        if not optimizer.built:
            optimizer.build(variables)
        return optimizer.scale_loss(loss)
    ''',
)


@fixes("PRC120")
def scaling_method(finding: Finding[Sequence[Call]], draft: Draft) -> None:
    site, calls = finding.site, finding.subject
    function = site.node_as(ast.Call).func
    first = calls[0]
    if not isinstance(first, OptimizerCall):
        optimizer = Arguments(draft, site).require(0, "object").value
        if syntax.variable_name(function) != "hasattr":
            raise NoFix("call `scale_loss`, which every optimizer has")
        wrapper = spelling.keras(draft, site, "mixed_precision.LossScaleOptimizer")
        draft.replace(site, "isinstance(", optimizer, f", {wrapper})")
    elif syntax.attribute_name(function) != first.method:
        raise NoFix("the method is called through another name; call it directly, and run again")
    elif isinstance(first, GradientsUnscaled):
        _unscale(draft, site, draft.facts.at(site, GradientsUnscaled))
    else:
        _scale(draft, site)
        for apply in training.applications_through(draft.facts).get(site, ()):
            flows = [step.flow for step in training.steps(apply)]
            ours = [flow for flow in flows if flow.scaled is not None and flow.scaled.site == site]
            if ours and all(flow.power > 0 and not flow.manual for flow in ours):
                draft.unsafe("the gradients were applied without unscaling, and Keras 3 unscales")
            elif ours and not any(flow.unscaled for flow in ours):
                raise NoFix("the gradients are unscaled by hand; Keras 3 would unscale them again")


def _scale(draft: Draft, site: Site) -> None:
    """A graph that is traced before the wrapper is built would keep its first scale for ever."""
    facts, function = draft.facts, site.at(site.node_as(ast.Call).func)
    if not any(training.is_traced_apart(facts, call) for call in facts.at(site, LossScaled)):
        draft.rename_attribute(function, "scale_loss")
        return
    variables = _variables_at(draft, site)
    if variables is None:
        raise NoFix(
            "a `tf.function` would keep the first scale for ever; build the optimizer "
            "before it runs, and then `scale_loss` here"
        )
    arguments = Arguments(draft, site)
    loss = arguments.require(0, "loss")
    draft.replace(function, helpers.use(draft, site, BUILD_AND_SCALE))
    arguments.replace(loss, function.at(vars(function.node)["value"]), ", ", loss.value, variables)


def _variables_at(draft: Draft, site: Site) -> str | None:
    """The last argument for the helper: what the gradients of this loss are taken for."""
    applied = training.applications_through(draft.facts).get(site, ())
    flows = [flow for apply in applied for flow in scalings_of(apply.tensors)]
    taken = {f.taken.site for f in flows if f.taken and f.scaled and f.scaled.site is site}
    if len(taken) != 1 or (place := taken.pop()).scope is not site.scope:
        return None
    sources: ast.AST | None = syntax.argument(place.node, 1, "sources")

    def is_set_later(name: str) -> bool:
        targets = lookup(site, name).targets
        return any(t.scope is site.scope and t.position[0] >= site.position[0] for t in targets)

    if isinstance(sources, ast.Name) and is_set_later(sources.id):
        value = lookup(site, sources.id).only_value
        sources = value.node if value else None
    parts = list(ast.walk(sources)) if sources else []
    if sources is None or any(isinstance(part, ast.Call) for part in parts):
        return None
    late = any(is_set_later(part.id) for part in parts if isinstance(part, ast.Name))
    return None if late else f", {ast.unparse(sources)}"


def _applications(
    facts: Facts, calls: Sequence[GradientsUnscaled]
) -> dict[Site, list[GradientsApplied]]:
    """Where the optimizer of these calls, or the gradients that they return, are applied."""
    site = calls[0].site
    optimizers = {item for call in calls for item in call.receiver.items}
    shared = isinstance(_gradients.receiver(site).node, ast.Attribute)
    through = training.applications_through(facts)
    places = [apply.site for apply in through.get(site, ())]
    for apply in through.get(None, ()):
        place = apply.site
        sibling = shared and place.module is site.module and training.same_receiver(place, site)
        if sibling or not optimizers.isdisjoint(apply.receiver.items):
            places.append(place)
    places = places or [
        place
        for place in by_site(facts.events(GradientsApplied))
        if place.module is site.module and place.scope is site.scope
        if place.span > site.span and training.same_receiver(place, site)
    ]
    return {place: facts.at(place, GradientsApplied) for place in places}


def _unscale(draft: Draft, site: Site, calls: Sequence[GradientsUnscaled]) -> None:
    taken = {flow.taken for call in calls for flow in scalings_of(call.tensors)}
    through = training.applications_through(draft.facts)
    for apply in (apply for each in taken if each for apply in through.get(each.site, ())):
        for flow in (step.flow for step in training.steps(apply)):
            if flow.taken in taken and flow.scaled and flow.power < 0:
                raise NoFix("these gradients are unscaled twice; fix that first")
    applications = _applications(draft.facts, calls)
    if not applications:
        raise NoFix(
            "code that was not analysed applies them; give `apply_gradients` the scaled ones, or "
            "multiply these by `optimizer.scale_loss(1.0)` there"
        )
    given = [flow for call in calls for flow in scalings_of(call.tensors)]
    if given and not any(flow.power > 0 or flow.manual for flow in given):
        draft.unsafe("the gradients were not scaled here, so the updates may change")
    direct = _gradients.direct_applications(site)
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
    arguments = Arguments(draft, site)
    grads = arguments.require(0, "grads")
    replace_callee(draft, site, helpers.use(draft, site, _gradients.UNSCALE))
    arguments.replace(grads, _gradients.receiver(site), ", ", grads.value)
    for each in filter(None, taken):
        draft.depends_on(escapes.GRADIENTS, each.site)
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
        own = training.next_step(call)
        if own and own.site not in applications and possible(call.condition, own.condition):
            return True
    return False


@fixes("PRC122")
def keep_updates(finding: Finding[GradientsApplied], draft: Draft) -> None:
    if not training.predates_keras3(draft.facts, finding.subject):
        draft.unsafe("the updates grow by the loss scale, to what they are on Keras 2")
    if not finding.subject.scalers.has(Optimizer):
        draft.unsafe("it assumes that the optimizer here is one of Keras")
    _gradients.rescale(draft, finding.site)


@fixes("PRC121")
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
        if isinstance(loss.node, ast.Lambda) and not loss.node.args.args:
            value = module.source(loss.node.body)
        lines.append(f"with {spelling.tensorflow(draft, site, 'GradientTape')}() as {tape}:")
    if given_tape is not None and (
        call.args.first("loss").of(Function) or isinstance(loss.node, ast.Lambda)
    ):
        value = f"({loss.text})()"
    lines.append(f"    {scaled} = {optimizer}.scale_loss({value})")
    is_callable = (call.args.get(1, "var_list") or NONE).has(Function, Bound)
    if is_callable or not style.is_simple(variables.node):
        weights, listed = draft.fresh_name(site, "variables"), variables.text + "()" * is_callable
        if isinstance(variables.node, ast.Lambda):
            takes_none = not variables.node.args.args
            listed = module.source(variables.node.body) if takes_none else f"({variables.text})()"
        lines.append(f"{weights} = {listed}")
    lines.append(f"{grads} = {tape}.gradient({scaled}, {weights})")
    lines.append(f"{optimizer}.apply_gradients(zip({grads}, {weights}))")
    draft.replace(site.at(site.statement), "\n".join(lines))


@fixes("PRC128")
def aggregation(finding: Finding[list[GradientsApplied]], draft: Draft) -> None:
    site, calls = finding.site, finding.subject
    arguments = Arguments(draft, site)
    flag = arguments.require(None, *vocabulary.AGGREGATION)
    arguments.remove(flag)
    if name := arguments.find(1, "name"):
        arguments.remove(name)
    asks_for_sum = vocabulary.AGGREGATION[flag.keyword or ""]
    known = isinstance(flag.value.node, ast.Constant)
    if known and bool(vars(flag.value.node)["value"]) == asks_for_sum:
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
    shares = f"{helpers.use(draft, site, SHARE)}("
    if known:
        draft.wrap(pairs.value, shares, ")")
    else:
        text = flag.value.text if style.is_primary(flag.value.node) else f"({flag.value.text})"
        summed = f", summed={'not ' * asks_for_sum}{text})"
        draft.wrap(pairs.value, shares, summed)
