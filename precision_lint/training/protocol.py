"""Finds the breaches of the protocol between a scaler, the backward pass and each optimizer."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from precision_lint.interpreter.events import Event
from precision_lint.interpreter.facts import Facts
from precision_lint.training import history
from precision_lint.training.events import (
    Accumulated,
    Backward,
    CacheCleared,
    Cleared,
    Delegated,
    Forward,
    GradientRead,
    HalfWeights,
    HalfWork,
    Measured,
    OptimizerEvent,
    Recast,
    Saved,
    Scaled,
    ScalerMade,
    ScalerUsed,
    Stepped,
    Unscaled,
    Updated,
)
from precision_lint.training.history import History, each
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


class Unprotected(NamedTuple):
    """A backward pass through float16 work, and the steps and clips that use its gradients."""

    backward: Backward
    work: HalfWork
    round: list[Event]


def unprotected(facts: Facts) -> Iterator[Unprotected]:
    for backward, past in each(facts, Backward):
        works = [
            work
            for work in past.before(HalfWork)
            if work.region.policy.site and work.region.dtype == "float16"
        ]
        step = next(iter(past.after(Stepped)), None)
        if backward.scaler or backward.manual or not works or step is None:
            continue
        work, depth = works[0], len(history.shared(backward, step))
        # Work in another loop, such as a validation, has nothing to do with this loss.
        if len(history.shared(work, backward)) < max(depth, len(work.iterations) - 1) or past.since(
            work, Stepped
        ):
            continue
        moves = past.round(step, Backward, Scaled, Stepped, Unscaled)
        scaled = any(move.scaler or getattr(move, "manual", False) for move in moves)
        if not scaled and not past.all(Delegated):
            yield Unprotected(
                backward, work, past.round(step, Backward, Measured, Stepped, GradientRead)
            )


def unscaled_backwards(facts: Facts) -> Iterator[tuple[Backward, OptimizerEvent]]:
    """Each with the call that then divides its gradients by the scale."""
    for backward, past in each(facts, Backward):
        uses = past.after(Unscaled, Stepped)
        if backward.scaler or backward.manual or not uses or not uses[0].scaler:
            continue
        use = uses[0]
        moves = past.round(use, Backward, Scaled)
        spare = sum(type(m) is Scaled for m in moves) > len(
            {m.order for m in moves if type(m) is Backward and m.scaler}
        )
        alternative = any(b.scaler or b.manual for b in past.instead(use, Backward))
        plain = any(not step.scaler for step in past.round(use, Stepped))
        cleared = any(use.may_be_same(c) for c in History(facts, use).since(backward, Cleared))
        if not (spare or alternative or plain or cleared):
            yield backward, use


def _scaled_before(past: History) -> Backward | None:
    """The scaled backward pass whose gradients an event meets, unless the scale may be undone."""
    backward = next((b for b in past.before(Backward) if b.scaler), None)
    if backward is None or past.since(backward, ScalerUsed):
        return None
    later = past.since(backward, Backward)
    return None if any(each.condition <= past.event.condition for each in later) else backward


class Bypass(NamedTuple):
    """`twin` is the scaler's own step of the same optimizer, if there is one."""

    step: Stepped
    backward: Backward
    unscaled: bool
    twin: Stepped | None
    updates: bool


def bypasses(facts: Facts) -> Iterator[Bypass]:
    for step, past in each(facts, Stepped):
        backward = None if step.scaler else _scaled_before(past)
        if backward is None or any(s.scaler for s in past.instead(backward, Stepped)):
            continue
        twins = [s for s in past.round(backward, Stepped) if s.scaler and s.is_same(step)]
        unscaled = [u for u in past.since(backward, Unscaled) if u.may_be_same(step)]
        plain = [b for b in past.round(backward, Backward) if not b.scaler]
        own = [b for b in plain if b not in History(facts, backward).instead(step, Backward)]
        # A step under a test of its own may be one that checks for an overflow by hand.
        if (own and not twins) or any(not step.condition <= u.condition for u in unscaled):
            continue
        updates = bool(past.round(backward, Updated))
        yield Bypass(step, backward, bool(unscaled), twins[0] if twins else None, updates)


def scaled_measures(facts: Facts) -> Iterator[tuple[Measured, Backward, Stepped]]:
    for measure, past in each(facts, Measured):
        backward = _scaled_before(past)
        if backward is None:
            continue

        def covers(move: OptimizerEvent, owners: frozenset[object] | None = measure.owners) -> bool:
            return owners is None or move.owners is None or not owners.isdisjoint(move.owners)

        steps = [s for s in past.after(Stepped) if s.scaler and covers(s)]
        steps = [step for step in steps if step in past.round(backward, Stepped)]
        undone = any(map(covers, past.since(backward, Unscaled, Stepped, Cleared)))
        divides = not measure.clips and any(
            use.method == "get_scale" and use.site.scope is measure.site.scope
            for use in past.round(backward, ScalerUsed)
        )
        # Gradients that are thrown away before the step may have served as a direction only.
        spent = any(History(facts, step).since(measure, Cleared) for step in steps[:1])
        if steps and not (undone or divides or spent):
            yield measure, backward, steps[0]


class Repeat(NamedTuple):
    """An `unscale_` that comes after the `earlier` one, which is itself if a `test` delays the
    update or it is in an inner loop.
    """

    unscale: Unscaled
    earlier: OptimizerEvent
    test: Site | None = None


def repeated_unscales(facts: Facts) -> Iterator[Repeat]:
    for unscale, past in each(facts, Unscaled):
        moves = [m for m in past.before(Unscaled, Stepped) if m.scaler and m.is_same(unscale)]
        if moves and not past.since(moves[0], Updated, ScalerUsed, ScalerMade):
            nested = (
                moves[0].condition <= unscale.condition or unscale.condition <= moves[0].condition
            )
            if (
                moves[0].site is not unscale.site
                and nested
                and moves[0].iterations == unscale.iterations
            ):
                yield Repeat(unscale, moves[0])
                continue
        backward, updates = next(iter(past.before(Backward)), None), past.after(Updated)
        if backward is None or not updates or history.is_lost(facts, unscale):
            continue
        iterations = history.shared(unscale, backward)
        inside = [
            update
            for update in past.all(Updated)
            if update.iterations[: len(iterations)] == iterations
        ]
        tests = [history.skipped_at_times(update, unscale) for update in inside]
        if iterations and not inside:
            yield Repeat(unscale, unscale)
        elif iterations and len({u.site for u in inside}) == 1 and tests[0] is not None:
            yield Repeat(unscale, unscale, inside[0].site.at(tests[0].test))


def missing_updates(facts: Facts) -> Iterator[Stepped]:
    """The last step of each round that no `update` follows."""
    for step, past in each(facts, Stepped):
        backward = next(iter(past.before(Backward)), step)
        if not step.scaler or history.is_lost(facts, step) or past.round(backward, Updated):
            continue
        later = [s for s in past.round(backward, Stepped) if s.scaler and s.order > step.order]
        iterations = history.shared(step, backward)
        fresh = any(
            made.iterations[: len(iterations)] == iterations for made in past.all(ScalerMade)
        )
        fresh |= bool(iterations) and (step.made or ())[: len(iterations)] == iterations
        # Without a loop in sight, it is the caller that may update.
        elsewhere = not iterations and (
            facts.everywhere(Updated) or "update" in step.site.module.attributes
        )
        # A generator's code runs between the turns of the loop that takes from it.
        elsewhere = elsewhere or any(
            update.scaler is step.scaler and syntax.yields(update.site.scope)
            for update in past.all(Updated)
        )
        if not later and not fresh and not elsewhere:
            yield step


def short_lived_scalers(facts: Facts) -> Iterator[tuple[ScalerMade, Site]]:
    """Each with the loop that makes it anew, while its optimizer lives on."""
    for made, past in each(facts, ScalerMade):
        restored = any(
            u.scaler is made.scaler and u.method in ("", "load_state_dict")
            for u in past.all(ScalerUsed)
        )
        if not made.iterations or not made.scaler or restored or _has_a_given_scale(made.site):
            continue
        for step in (step for step in past.after(Stepped) if step.scaler is made.scaler):
            iterations = history.shared(made, step)
            if iterations and _outlives(step, len(iterations)):
                yield made, iterations[-1].loop
                break


def _has_a_given_scale(site: Site) -> bool:
    """Whether it may be handed the scale that the last one had."""
    given = syntax.argument(site.node, 1, "init_scale")
    return given is not None and bool(syntax.identifiers(given) - {""})


def _outlives(step: Stepped, depth: int) -> bool:
    if step.made is not None:
        return step.made[:depth] != step.iterations[:depth]
    loop, given = step.iterations[depth - 1].loop, syntax.dotted(syntax.argument(step.site.node, 0))
    stored = {
        syntax.dotted(node)
        for node in ast.walk(loop.node)
        if isinstance(getattr(node, "ctx", None), ast.Store)
    }
    near = len(given) == 1 and loop.node in step.site.ancestors()
    return near and given not in stored


def unsaved_scalers(facts: Facts) -> Iterator[tuple[Saved, Stepped]]:
    kept = {use.scaler for use in facts.everywhere(ScalerUsed) if use.method in ("", "state_dict")}
    if any(use.method == "state_dict" for use in facts.everywhere(ScalerUsed)):
        return
    steps = [s for s in facts.everywhere(Stepped) if s.live and s.scaler and s.scaler not in kept]
    for saved, _ in each(facts, Saved):
        if step := next((step for step in steps if step.is_same(saved)), None):
            yield saved, step


def stale_regions(facts: Facts) -> Iterator[tuple[Site, Stepped]]:
    """The regions that hold a whole loop, each with a step after which their casts are stale."""
    for step, past in each(facts, Stepped):
        for site, depth in filter(None, (region.caching for region in step.regions)):
            backward = next(iter(past.before(Backward)), None)
            loops = len(history.shared(step, backward)) if backward else 0
            if loops > depth and past.before(HalfWork) and not past.all(CacheCleared):
                yield site, step


def half_weights(facts: Facts, dtype: str) -> Iterator[tuple[Stepped, HalfWeights]]:
    """A test that trains half weights is about just that."""
    for step, _ in each(facts, Stepped):
        is_recast = step.halved and any(event.live for event in step.run.history(Recast))
        if step.halved and not is_recast and not facts.is_test(step.run):
            yield from ((step, weights) for weights in step.halved if weights.dtype == dtype)


def idle_scalers(facts: Facts) -> Iterator[tuple[ScalerMade, Backward]]:
    """Each with a backward pass that it scales, after a forward pass that was seen in no region."""
    for backward, past in each(facts, Backward):
        made = [m for m in backward.run.history(ScalerMade) if m.scaler is backward.scaler]
        models = [forward for forward in past.before(Forward) if not forward.is_loss]
        if backward.scaler and made and models and not facts.everywhere(HalfWork):
            yield made[0], backward


def running_sums(facts: Facts) -> Iterator[Accumulated]:
    """Those that gain a term for each batch, since their loop runs a model."""
    for added, past in each(facts, Accumulated):
        forwards = (each for each in past.before(Forward) if not each.is_loss)
        if added.iterations and any(each.iterations == added.iterations for each in forwards):
            yield added
