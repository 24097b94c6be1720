"""Rewrites attributes that policies, wrappers and layers have lost."""

import ast

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import (
    events,
    helpers,
    legacy,
    spelling,
    training,
    versions,
    vocabulary,
)
from precision_lint.frameworks.keras.events import Access
from precision_lint.frameworks.keras.helpers import Helper
from precision_lint.frameworks.keras.objects import Optimizer
from precision_lint.tensors.scaling import GradientsApplied
from precision_lint.workspace import flow, syntax
from precision_lint.workspace.modules import Site

from . import _gradients, _scales

POLICY_SCALE = Helper(
    "policy_loss_scale",
    '''
    def policy_loss_scale(policy):
        """Return "dynamic", a fixed loss scale, or None."""
        default = "dynamic" if policy.name == "mixed_float16" else None
        return getattr(policy, "loss_scale", default)
    ''',
)


def _receiver(site: Site) -> Site:
    if not isinstance(site.node, ast.Attribute):
        raise NoFix("the name is given as a string; write the attribute out")
    return site.at(site.node.value)


@fixes("PRC111")
def removed_attribute(finding: Finding[legacy.Owner], draft: Draft) -> None:
    site = finding.site
    if finding.subject == "weight":
        arguments = Arguments(draft, site)
        arguments.rename(arguments.require(None, "experimental_autocast"), "autocast")
        return
    receiver = _receiver(site)
    if finding.subject == "layer":
        draft.rename_attribute(site, "compute_dtype")
    elif finding.subject == "policy":
        _policy_scale(draft, site, receiver)
    elif finding.subject == "wrapper":
        member = vocabulary.LOSS_SCALE_MEMBERS.get(syntax.attribute_name(site.parent), "loss_scale")
        whole = site.at(site.parent)
        if member == "loss_scale" and site.module.target == "keras3":
            _current_scale(draft, whole, site)
        else:
            draft.replace(whole, receiver, f".{member}")
    elif style.is_simple(receiver.node):
        negated = isinstance(getattr(site.parent, "op", None), ast.Not)
        test = f"{receiver.text}.compute_dtype {'==' if negated else '!='} {receiver.text}"
        draft.replace(site.at(site.parent) if negated else site, f"{test}.variable_dtype")
    else:
        raise NoFix("assign the policy to a variable, and run again")


def _current_scale(draft: Draft, whole: Site, attribute: Site) -> None:
    """Without a wrapper, `scale_loss(1.0)` is a Python number, which has no methods."""
    runs = {access.run for access in draft.facts.at(attribute, Access)}
    for apply in (call for run in runs for call in run.history(GradientsApplied)):
        scaled = any(s.scales and s.by_hand and s.flow.power > 0 for s in training.steps(apply))
        if scaled and training.written_for_keras2(apply):
            draft.unsafe(f"it assumes that the gradients at {apply.site} are still scaled")
    one = "1.0"
    if isinstance(whole.parent, ast.Attribute):
        one = f"{spelling.tensorflow(draft, whole, 'constant')}(1.0)"
    draft.replace(whole, _receiver(attribute), f".scale_loss({one})")


def _policy_scale(draft: Draft, site: Site, receiver: Site) -> None:
    parent = site.parent
    if site.call or isinstance(parent, ast.Attribute):
        raise NoFix("it is used as a `LossScale` object; read the scale from the optimizer")
    scaling = draft.facts.events(events.WrapperMade, events.PolicyMade, events.RewriteEnabled)
    passed = any(call.site.node in site.ancestors() for call in scaling)
    tested = isinstance(parent, ast.If | ast.IfExp | ast.BoolOp | ast.UnaryOp)
    tested = tested or (
        isinstance(parent, ast.Compare) and syntax.literal(parent.comparators[-1]) is None
    )
    ends = flow.destinations(draft.facts.workspace, site)
    is_an_object = any(end.call or isinstance(end.parent, ast.Attribute) for end in ends)
    stored = isinstance(parent, ast.Assign | ast.Return) and not is_an_object
    wrapped = bool(draft.facts.events(events.WrapperMade))
    if not (passed or tested or (stored and wrapped)):
        draft.unsafe(
            'the value becomes "dynamic", a number or None, and is no longer a `LossScale`'
        )
    direct = any(
        isinstance(call, events.WrapperMade)
        and parent in (call.site.node, *vars(call.site.node).get("keywords", ()))
        for call in scaling
    )
    if direct and _scales.read(draft, site, []) is not None:
        draft.replace(site, style.quoted(site.module, '"dynamic"'))
    else:
        draft.replace(site, f"{helpers.use(draft, site, POLICY_SCALE)}(", receiver, ")")


@fixes("PRC125")
def wrapper_attribute(finding: Finding[list[Access]], draft: Draft) -> None:
    site, visits = finding.site, finding.subject
    name, receiver = visits[0].name, _receiver(site)
    seen = [item for visit in visits for item in visit.scalers.items]
    always_wrapped = all(isinstance(item, Optimizer) and item.is_wrapper for item in seen)
    inner = f"{receiver.text}.inner_optimizer" if always_wrapped else _gradients.unwrapped(receiver)
    if name == "lr":
        if any(
            v.stored and not versions.predates(draft.facts, v, versions.KERAS_3) for v in visits
        ):
            draft.unsafe("on Keras 3 this assignment does nothing, so the rate may now change")
        _learning_rate(draft, site, receiver)
    elif name in vocabulary.HYPERPARAMETERS and style.is_simple(receiver.node):
        draft.unsafe(f"`{name}` takes effect, which on the wrapper it does not")
        draft.replace(receiver, inner)
    elif visits[0].stored:
        raise NoFix("Keras 3 has no way to set it")
    elif name == "loss_scale":
        _current_scale(draft, site, site)
    elif name == "dynamic":
        draft.replace(site, "getattr(", receiver, style.quoted(site.module, ', "dynamic", True)'))
    elif name == "_optimizer" and style.is_simple(receiver.node):
        draft.replace(site, inner)
    elif name in vocabulary.NOT_PASSED_ON and style.is_simple(receiver.node):
        draft.replace(receiver, inner)
    elif name in ("get_weights", "set_weights") and site.call and style.is_simple(receiver.node):
        draft.unsafe("the list holds the same state as on Keras 2, but in another order")
        if name == "set_weights":
            draft.replace(receiver, inner)
        else:
            draft.replace(site.at(site.call), f"[v.numpy() for v in {inner}.variables]")
    else:
        raise NoFix("Keras 3 has no equivalent that works at every point")


def _learning_rate(draft: Draft, site: Site, receiver: Site) -> None:
    """Keras 3's `backend.set_value` raises on the variable that holds the rate."""
    call = site.parent
    function = getattr(call, "func", None)
    if "set_value" not in (syntax.attribute_name(function), syntax.variable_name(function)):
        draft.rename_attribute(site, "learning_rate")
        return
    arguments = Arguments(draft, site.at(call))
    rate = arguments.require(1, "value").value
    if rate == site:
        draft.rename_attribute(site, "learning_rate")
    elif isinstance(arguments.site.parent, ast.Expr):
        draft.replace(site.at(site.statement), receiver, ".learning_rate = ", rate)
    else:
        pieces = receiver, style.quoted(site.module, ', "learning_rate", '), rate
        draft.replace(arguments.site, "setattr(", *pieces, ")")
