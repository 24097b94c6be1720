"""Adds, moves or removes the calls of a `GradScaler`."""

import ast

from precision_lint.editing import safety, style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.torch import claims, loop_edits, spelling
from precision_lint.frameworks.torch.events import DefaultDtype, Named
from precision_lint.tensors.dtypes import is_autocast
from precision_lint.training import protocol
from precision_lint.training.events import (
    Backward,
    HalfWork,
    Measured,
    Scaled,
    ScalerEvent,
    Stepped,
    Unscaled,
)
from precision_lint.training.history import History
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site

_UPDATES = "it changes the updates"


def _scaler_at(move: ScalerEvent, site: Site) -> str:
    """How the scaler of a call is written, if that holds at another site."""
    holder = loop_edits.receiver(move.site)
    if holder.scope is not site.scope or not style.is_simple(holder.node):
        raise NoFix(f"the scaler of {move.site} is not defined here; pass it in, and run again")
    return holder.text


@fixes("PRC301")
def add_scaler(finding: Finding[protocol.Unprotected], draft: Draft) -> None:
    backward, work, moves = finding.subject
    module = backward.site.module
    is_sharded = draft.facts.workspace.has_word(module.path, "FullyShardedDataParallel")
    if is_sharded or not is_autocast(work.region.policy):
        raise NoFix("FSDP needs a `ShardedGradScaler`")
    if syntax.called_name(loop_edits.receiver(backward.site).node) == "scale":
        raise NoFix("its scaler is switched off; switch it on whenever the region is float16")
    if elsewhere := next((move for move in moves if move.site.module is not module), None):
        raise NoFix(f"add a scaler by hand, and pass it to {elsewhere.site} too")
    name = draft.fresh_name(module.top, "scaler")
    loop = backward.iterations[0].loop if backward.iterations else None
    local = loop is not None and {move.site.scope for move in moves} == {loop.scope}
    first = min((move.site for move in moves), key=lambda each: each.position)
    place = loop if loop and local else first.at([first.node, *first.ancestors()][-2])
    region = work.region.policy.site
    device = _argument(region, place, 0, "device_type")
    device = device or style.quoted(module, f'"{work.region.device}"')
    scaler = spelling.scaler(draft, place, device, _is_float16(draft, region, place))
    statement = f"{name} = {scaler}"
    if local or place.node is first.statement:
        draft.before(place, statement)
    else:
        loop_edits.define_above(draft, place, statement)
    for each in {move.site for move in moves if isinstance(move, Backward)}:
        loop_edits.scale(draft, name, each)
    loop_edits.protect(draft, name, moves)
    draft.unsafe(_UPDATES)


def _is_float16(draft: Draft, region: Site | None, place: Site) -> str:
    """A test of whether a region is on and computes in float16, unless it always does."""
    is_deprecated = region and any(use.site is region for use in draft.facts.observed(Named))
    tests = [_argument(region, place, 0 if is_deprecated else 2, "enabled")]
    dtypes = {
        work.region.dtype
        for work in draft.facts.everywhere(HalfWork)
        if work.region.policy.site is region
    }
    if dtypes != {"float16"}:
        may_be_none = any(use.site is region for use in draft.facts.observed(DefaultDtype))
        if may_be_none or not (dtype := _argument(region, place, 1, "dtype")):
            raise NoFix("the region is not always float16; switch a scaler on only when it is")
        tests.append(f"{dtype} == {draft.syntax.spell(place, 'torch.float16')}")
    return " and ".join(filter(None, tests))


def _argument(region: Site | None, place: Site, position: int, name: str) -> str:
    """A variable that a region is given, if that is set once, before the place and in its scope."""
    given = syntax.argument(region.node, position, name) if region else None
    root = syntax.dotted(given)[:1]
    if region is None or given is None or not root or region.module is not place.module:
        return ""
    variable = variables.lookup(region, root[0])
    is_settled = all(
        b.position < place.position or b.scope is not place.scope for b in variable.targets
    )
    is_at_hand = variable.bindings and variable is variables.lookup(place, root[0])
    return region.at(given).text if is_at_hand and is_settled else ""


@fixes("PRC302")
def scale_loss(finding: Finding[ScalerEvent], draft: Draft) -> None:
    use = finding.subject
    tests = [node for node in use.site.ancestors() if isinstance(node, ast.If)]
    if any(node.orelse and node not in finding.site.ancestors() for node in tests):
        raise NoFix("scale it on the paths on which the scaler is used")
    loop_edits.scale(draft, _scaler_at(use, finding.site), finding.site)
    draft.unsafe(_UPDATES)


@fixes("PRC303")
def step_through_scaler(finding: Finding[protocol.Bypass], draft: Draft) -> None:
    step, backward, _, twin, updates = finding.subject
    draft.unsafe(_UPDATES)
    if twin is not None and twin.condition == step.condition:
        if not isinstance(step.site.parent, ast.Expr):
            raise NoFix("its result is used; keep only the scaler's step")
        draft.delete(step.site)
        return
    scaled = History(draft.facts, backward).before(Scaled)
    if twin or not scaled or not backward.condition <= step.condition:
        raise NoFix("step through the scaler on the paths on which the loss is scaled")
    scaler = _scaler_at(scaled[0], step.site)
    loop_edits.step_through(draft, scaler, step)
    if not updates and not [
        s for s in History(draft.facts, step).round(backward, Stepped) if s.order > step.order
    ]:
        loop_edits.update_after(draft, scaler, step, backward)


@fixes("PRC304")
def unscale_once(finding: Finding[protocol.Repeat], draft: Draft) -> None:
    unscale, earlier, _ = finding.subject
    if earlier is unscale:
        raise NoFix("move it, with what needs the true gradients, to just before the step")
    if not earlier.condition <= unscale.condition or not isinstance(finding.site.parent, ast.Expr):
        raise NoFix("keep the one call that is on every path")
    if (
        len({visit.run for visit in draft.facts.at(finding.site, ScalerEvent)}) > 1
        or earlier.site.scope is not finding.site.scope
    ):
        draft.unsafe("it assumes that every caller unscales first")
    draft.depends_on(claims.PLAIN_SCALER, unscale.site)
    safety.is_not_caught(draft, finding.site)
    draft.delete_with_guard(finding.site)


@fixes("PRC307")
def unscale_first(finding: Finding[tuple[Measured, Stepped]], draft: Draft) -> None:
    measure, step = finding.subject
    past = History(draft.facts, step)
    since = past.before(Backward)[0]
    if since.clips_with:
        _clip_through_library(measure, since, draft)
        return
    if any(map(step.is_same, past.since(since, Unscaled))):
        raise NoFix("move it after the call of `unscale_`")
    ours = [m for m, _, s in protocol.scaled_measures(draft.facts) if s is step]
    loop_edits.unscale_before(draft, _scaler_at(step, measure.site), ours[0], step, since)
    draft.unsafe(_UPDATES if measure.clips else "it changes what is measured")


def _clip_through_library(measure: Measured, backward: Backward, draft: Draft) -> None:
    """Accelerate's methods have the names and the arguments of PyTorch's functions."""
    call, name = measure.site.node, syntax.called_name(measure.site.node)
    if not isinstance(call, ast.Call) or name != backward.clips_with:
        raise NoFix(f"call `{backward.clips_with}` first, or in its place")
    if len(call.args) > 3 or any(k.arg not in ("max_norm", "norm_type") for k in call.keywords):
        raise NoFix("the library's method does not take all of these arguments")
    around = (node.items for node in measure.site.ancestors() if isinstance(node, ast.With))
    tests = (node.test for node in measure.site.ancestors() if isinstance(node, ast.If))
    accumulates = any("accumulate" in syntax.words(*items) for items in around)
    if accumulates and "sync_gradients" not in syntax.words(*tests):
        raise NoFix("do that under `if accelerator.sync_gradients`, since it unscales only once")
    draft.replace(measure.site.at(call.func), f"{_scaler_at(backward, measure.site)}.{name}")
    draft.unsafe(_UPDATES)


@fixes("PRC308")
def add_update(finding: Finding[Stepped], draft: Draft) -> None:
    step = finding.subject
    past = History(draft.facts, step)
    backward = next(iter(past.before(Backward)), step)
    if any(
        not step.condition <= other.condition
        for other in past.round(backward, Stepped)
        if other.scaler and other not in past.instead(backward, Stepped)
    ):
        raise NoFix("call it once, after whichever step is the last")
    draft.depends_on(claims.PLAIN_SCALER, step.site)
    safety.is_not_caught(draft, step.site)
    draft.depends_on(claims.NOT_UPDATED, step.site)
    draft.depends_on(claims.SECOND_STEP, step.site)
    loop_edits.update_after(draft, _scaler_at(step, step.site), step, backward)


@fixes("PRC309")
def hoist_scaler(finding: Finding[Site], draft: Draft) -> None:
    site, loop = finding.site, finding.subject
    statement = site.at(site.statement)
    if statement.parent is not loop.node or not isinstance(site.parent, ast.Assign):
        raise NoFix("make it before the loop, and hand it to the code that uses it")
    names = (site.at(node) for node in ast.walk(site.node) if isinstance(node, ast.Name))
    if any(loop.node in t.ancestors() for name in names for t in variables.lookup(name).targets):
        raise NoFix("its arguments change in the loop; decide on them before it")
    draft.before(loop, statement.text)
    draft.delete(site)
    draft.unsafe("it changes which steps are skipped")


@fixes("PRC408")
def no_cache(finding: Finding[None], draft: Draft) -> None:
    arguments = Arguments(draft, finding.site)
    if arguments.unpacks or arguments.find(None, "cache_enabled") or len(arguments.node.args) > 2:
        raise NoFix("enter the region inside the loop, or pass `cache_enabled=False`")
    arguments.append("cache_enabled=False")
    draft.unsafe(_UPDATES)
