"""Moves a wrapper to the stable API of either target, with the same scale at every step."""

import ast
from collections.abc import Sequence

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import escapes, events, helpers
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.interpreter.values import EMPTY, Const
from precision_lint.tensors.scaling import Call
from precision_lint.workspace.modules import Site

from . import _scales, _wrappers
from ._names import replace_callee, require_in_sight, respell, restate_callee
from ._wrappers import FIXED, runs_on_both

INNER = ("optimizer", "opt", "inner_optimizer")


@fixes("PRC103")
def legacy_wrapper(finding: Finding[Use | None], draft: Draft) -> None:
    use = finding.subject
    if use is not None and use.role != "call":
        if use.role == "other":
            require_in_sight(draft, use)
        respell(draft, use)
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


def convert(draft: Draft, site: Site, calls: Sequence[Call], callee: str | None = None) -> None:
    """Rewrite a call that takes an optimizer and a legacy scale. `callee` replaces its name."""
    arguments = Arguments(draft, site)
    values = [value for call in calls if (value := call.args.get(1, "loss_scale"))]
    _scales.require_expressible(draft, values)
    inner, given = arguments.find(0, *INNER), arguments.find(1, "loss_scale")
    scale = _scales.DYNAMIC if given is None else _scales.read(draft, given.value, values)
    if scale is not None and scale.kind == "none":
        raise NoFix("`loss_scale=None` always raised here; use the optimizer unwrapped")
    keras3 = site.module.target == "keras3"
    _note_keras3(draft, site, calls)
    subclass = keras3 and scale is not None and scale.kind == "fixed"
    if inner is None or scale is None or arguments.unpacks or (subclass and runs_on_both(draft)):
        replace_callee(draft, site, _wrappers.with_loss_scale(draft, site))
        if inner is not None and inner.keyword not in (None, "optimizer"):
            arguments.rename(inner, "optimizer")
        return
    if scale.definition is not None:
        draft.delete(scale.definition)
    if subclass or callee:
        replace_callee(draft, site, helpers.use(draft, site, FIXED) if subclass else callee or "")
    else:
        restate_callee(draft, site)
    if inner.keyword is not None:
        arguments.rename(inner, "inner_optimizer")
    if given is not None:
        arguments.replace(given, *scale.arguments(keras3, copied=scale.definition is not None))


def _note_keras3(draft: Draft, site: Site, calls: Sequence[Call]) -> None:
    if site.module.target == "keras3":
        draft.depends_on(escapes.WRAPPER, site)
        made = [(call, o) for call in calls for o in call.result.of(Optimizer)]
        _wrappers.note_saving(draft, [call for call, wrapper in made if wrapper.may_be_fixed])


@fixes("PRC124")
def keras2_wrapper(finding: Finding[None], draft: Draft) -> None:
    site = finding.site
    calls = draft.facts.at(site, events.WrapperMade)
    if any(call.legacy_arguments for call in calls):
        draft.unsafe("it takes the number for a fixed scale, as the legacy wrapper did")
        convert(draft, site, calls)
        return
    arguments = Arguments(draft, site)
    dynamic = arguments.find(1, "dynamic")
    initial, period = arguments.find(2, "initial_scale"), arguments.find(3, "dynamic_growth_steps")
    settings = {"initial_scale": initial, "dynamic_growth_steps": period}
    flag = "True" if dynamic is None else dynamic.value.text
    varies = any(
        Const(None) in (call.args.get(position, name) or EMPTY).items and given.value.text != "None"
        for call in calls
        for position, (name, given) in enumerate(settings.items(), 2)
        if given is not None
    )
    fixed = flag == "False" and initial is not None and not runs_on_both(draft)
    if flag != "True":
        _note_keras3(draft, site, calls)
    if arguments.unpacks or not (fixed or (flag == "True" and not varies)):
        replace_callee(draft, site, _wrappers.keras2_signature(draft, site))
        return
    if fixed:
        replace_callee(draft, site, helpers.use(draft, site, FIXED))
    unset = [given for given in settings.values() if given and given.value.text == "None"]
    for needless in [dynamic, *unset] if dynamic else unset:
        arguments.remove(needless)
    for name, given in settings.items():
        if given and given not in unset and given.keyword is None:
            arguments.rename(given, name)


@fixes("PRC126")
def keep_fixed_scale(finding: Finding[None], draft: Draft) -> None:
    draft.unsafe("the scale changes from dynamic to the fixed one")
    for call in draft.facts.at(finding.site, events.Compiled):
        if not all(isinstance(o, Optimizer) and o.scaling != "none" for o in call.scalers.items):
            raise NoFix("other optimizers arrive here too, and need the scale that `compile` adds")
    Arguments(draft, finding.site).append("auto_scale_loss=False")


@fixes("PRC127")
def accept_fixed_scale(finding: Finding[None], draft: Draft) -> None:
    site = finding.site
    subject = site.at(site.node_as(ast.Call).args[0])
    if not style.is_simple(subject.node):
        raise NoFix(f"assign the optimizer that is tested at {site} to a variable, and run again")
    factor = style.quoted(site.module, f'getattr({subject.text}, "loss_scale_factor", None)')
    checks = draft.facts.at(site, events.WrapperTest)
    if all(isinstance(item, Optimizer) for call in checks for item in call.scalers.items):
        factor = f"{subject.text}.loss_scale_factor"
    draft.wrap(site, "", f" or {factor} is not None")


@fixes("PRC306")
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
        draft.replace(finding.site, inner)
