"""Moves a wrapper to the stable API of either target, with the same scale at every step."""

import ast
from collections.abc import Iterable, Sequence

from precision_lint.editing import helpers
from precision_lint.editing.arguments import Argument, Arguments
from precision_lint.editing.draft import Draft
from precision_lint.editing.helpers import Helper
from precision_lint.editing.rewrites import Piece
from precision_lint.engine.registry import mends
from precision_lint.frameworks.findings import Finding, NoFix
from precision_lint.frameworks.keras import events, legacy, queries, training
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.facts import by_site
from precision_lint.interpreter.values import EMPTY, Const, Value
from precision_lint.tensors.scaling import Call, GradientsApplied, OptimizerCall
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

from . import _gradients, _scales
from ._compile import follow_fixed_scale, optimizer_call, widen_check
from ._names import replace_name, require_in_sight, respell, restate_callee

INNER = ("optimizer", "opt", "inner_optimizer")
KERAS2_SIGNATURE = Helper(
    "loss_scale_optimizer",
    '''
    def loss_scale_optimizer(
        inner_optimizer, dynamic=True, initial_scale=None, dynamic_growth_steps=None
    ):
        """Give the optimizer a dynamic or a fixed loss scale."""
        if not dynamic:
            inner_optimizer.loss_scale_factor = float(initial_scale)
            return inner_optimizer
        return $keras.mixed_precision.LossScaleOptimizer(
            inner_optimizer,
            initial_scale=initial_scale or 2.0**15,
            dynamic_growth_steps=dynamic_growth_steps or 2000,
        )
    ''',
)


@mends("PRC103")
def legacy_wrapper(finding: Finding[Use | None], draft: Draft) -> None:
    use = finding.subject
    if use is not None and use.role != "call":
        if use.role == "other":
            require_in_sight(draft, use)
        respell(draft, use)
        check = legacy.enclosing_check(use.site)
        if check is not None and check.module.target == "keras3":
            _check(draft, check)
        return
    site = finding.site if use is None else use.site.at(use.site.parent)
    calls = draft.facts.at(site, events.WrapperMade)
    old_style = {call.legacy_arguments for call in calls}
    if old_style == {True}:
        convert(draft, site, calls)
    elif old_style == {False}:
        restate_callee(draft, site)
    else:
        raise NoFix("this call reaches both the legacy and the stable class; keep only the stable")


def _check(draft: Draft, site: Site) -> None:
    for call in queries.wrapper_checks(draft.facts):
        subjects = call.scalers.items if call.site == site else []
        if any(not isinstance(item, Optimizer) or item.may_be_fixed for item in subjects):
            widen_check(draft, site)


def convert(draft: Draft, site: Site, calls: Sequence[Call], callee: str | None = None) -> None:
    """Rewrite a call that takes an optimizer and a legacy scale. `callee` replaces its name."""
    arguments = Arguments(draft, site)
    values = [value for call in calls if (value := call.args.get(1, "loss_scale"))]
    _scales.require_expressible(draft, values)
    inner, given = arguments.find(0, *INNER), arguments.find(1, "loss_scale")
    scale = _scales.DYNAMIC if given is None else _scales.read(draft, given.value, values)
    if scale is not None and scale.kind == "none":
        raise NoFix("`loss_scale=None` always raised here; use the optimizer unwrapped")
    if inner is None or scale is None or arguments.unpacks:
        _through_helper(draft, arguments, inner)
        return
    if scale.definition is not None:
        draft.delete(scale.definition)
    moved = scale.definition is not None
    if scale.kind == "fixed" and site.module.target == "keras3":
        assert scale.initial is not None
        _factor(draft, arguments, inner, scale.initial.text if moved else scale.initial.span)
        return
    if callee is None:
        restate_callee(draft, site)
    else:
        replace_name(draft, site.at(arguments.node.func), callee)
    if inner.keyword is not None:
        arguments.rename(inner, "inner_optimizer")
    if given is not None:
        arguments.replace(given, *scale.arguments(lambda part: part.text if moved else part.span))


def _through_helper(draft: Draft, arguments: Arguments, inner: Argument | None) -> None:
    site = arguments.site
    helper = helpers.use(draft, site, _scales.wrapping_helper(draft.facts, site.module))
    replace_name(draft, site.at(arguments.node.func), helper)
    if inner is not None and inner.keyword not in (None, "optimizer"):
        arguments.rename(inner, "optimizer")
    if site.module.target == "keras3":
        _follow(draft, site)


def _factor(draft: Draft, arguments: Arguments, inner: Argument, factor: Piece) -> None:
    """Put a fixed scale on the optimizer itself."""
    site, statement = arguments.site, arguments.site.parent
    made = optimizer_call(draft, inner.value)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    if made is not None:
        text = factor if isinstance(factor, str) else site.module.text[slice(*factor)]
        made.append(f"loss_scale_factor={text}")
        draft.replace(site, inner.value.span)
    elif [site.module.source(target) for target in targets] == [inner.value.text]:
        draft.replace(site.at(statement), f"{inner.value.text}.loss_scale_factor = ", factor)
    else:
        helper = helpers.use(draft, site, _scales.wrapping_helper(draft.facts, site.module))
        draft.replace(site, f"{helper}(", inner.value.span, ", ", factor, ")")
    _follow(draft, site)


def _follow(draft: Draft, site: Site) -> None:
    follow_fixed_scale(draft, {site})
    _follow_inner(draft, site)

    def reaches(values: Iterable[Value]) -> bool:
        found = (optimizer for value in values for optimizer in value.of(Optimizer))
        return any(o.made is not None and o.made.site == site and o.may_be_fixed for o in found)

    facts = draft.facts
    trained = facts.events(events.Compiled, GradientsApplied, events.Minimized)
    fixed = reaches(call.result for call in facts.at(site, Call))
    if fixed and not reaches(call.scalers for call in trained):
        draft.unsafe(
            "no training is in sight for this optimizer; with a fixed scale, its `compile` needs "
            "`auto_scale_loss=False`, and `isinstance` no longer sees a wrapper"
        )


def _follow_inner(draft: Draft, site: Site) -> None:
    """The factor goes on the inner optimizer, which may also be used without its wrapper."""
    wrapped = {
        inner: call.order
        for call in draft.facts.at(site, OptimizerCall)
        if any(optimizer.may_be_fixed for optimizer in call.result.of(Optimizer))
        for inner in call.scalers.of(Optimizer)
    }
    if any(
        inner.cls is not None and "apply_gradients" in inner.cls.method_names for inner in wrapped
    ):
        draft.unsafe("the optimizer's own `apply_gradients` gets gradients that are still scaled")
    for place, visits in by_site(
        draft.facts.events(events.Compiled, GradientsApplied, events.Minimized)
    ).items():
        seen = [(call, o) for call in visits for o in call.scalers.of(Optimizer)]
        bare = any(o in wrapped and call.order > wrapped[o] for call, o in seen)
        through_wrapper = any(o.made is not None and o.made.site == site for _, o in seen)
        if (
            not bare
            or through_wrapper
            or syntax.called_name(training.receiver_of(place)) == "super"
        ):
            continue
        applied = draft.facts.at(place, GradientsApplied)
        steps = [step for call in applied for step in training.steps(call, disabled=True)]
        if applied and all(step.untouched_by_scale for step in steps):
            _gradients.rescale(draft, place)
        else:
            draft.unsafe(
                f"the optimizer that is used without its wrapper at {place} gets the scale"
            )


@mends("PRC124")
def keras2_wrapper(finding: Finding[None], draft: Draft) -> None:
    site = finding.site
    calls = draft.facts.at(site, events.WrapperMade)
    if any(call.legacy_arguments for call in calls):
        draft.unsafe("it takes the number for a fixed scale, as the legacy wrapper did")
        convert(draft, site, calls)
        return
    arguments = Arguments(draft, site)
    inner, dynamic = arguments.find(0, "inner_optimizer"), arguments.find(1, "dynamic")
    initial, period = arguments.find(2, "initial_scale"), arguments.find(3, "dynamic_growth_steps")
    settings = {"initial_scale": initial, "dynamic_growth_steps": period}
    flag = "True" if dynamic is None else dynamic.value.text
    varies = any(
        Const(None) in (call.args.get(position, name) or EMPTY).items and given.value.text != "None"
        for call in calls
        for position, (name, given) in enumerate(settings.items(), 2)
        if given is not None
    )
    if flag == "False" and inner and initial and not arguments.unpacks:
        _factor(draft, arguments, inner, initial.value.span)
    elif flag == "True" and not varies and not arguments.unpacks:
        unset = [given for given in settings.values() if given and given.value.text == "None"]
        for needless in [dynamic, *unset] if dynamic else unset:
            arguments.remove(needless)
        for name, given in settings.items():
            if given and given not in unset and given.keyword is None:
                arguments.rename(given, name)
    else:
        replace_name(
            draft, site.at(arguments.node.func), helpers.use(draft, site, KERAS2_SIGNATURE)
        )
        _follow(draft, site)


@mends("PRC126")
def keep_fixed_scale(finding: Finding[None], draft: Draft) -> None:
    draft.unsafe("the scale changes from dynamic to the fixed one")
    calls = draft.facts.at(finding.site, events.Compiled)
    made = {o.made.site for call in calls for o in call.scalers.of(Optimizer) if o.made}
    follow_fixed_scale(draft, made)
    if not made:
        raise NoFix("the optimizer comes from out of sight, and may not always have a fixed scale")


@mends("PRC127")
def accept_fixed_scale(finding: Finding[None], draft: Draft) -> None:
    widen_check(draft, finding.site)


@mends("PRC306")
def unwrap_once(finding: Finding[Call], draft: Draft) -> None:
    arguments = Arguments(draft, finding.site)
    if len(arguments.all) != 1 or arguments.unpacks:
        raise NoFix("the two wrappers have different settings; choose one")
    if finding.site.module.target == "keras3":
        draft.unsafe("the gradients are unscaled once, not twice")
    inner, statement = arguments.all[0].value, finding.site.parent
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    if [inner.module.source(target) for target in targets] == [inner.text]:
        draft.delete(finding.site)
    else:
        draft.replace(finding.site, inner.span)
