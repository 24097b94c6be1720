"""Answers, for a policy, optimizer, model, gradient or model output: where does it go?"""

from typing import NamedTuple

from precision_lint.frameworks.keras import events
from precision_lint.frameworks.keras.objects import Layer, LossScale, Optimizer, Policy
from precision_lint.interpreter.events import Escape, Run
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.objects import Api
from precision_lint.interpreter.values import EMPTY
from precision_lint.tensors.observations import Use
from precision_lint.tensors.scaling import Call
from precision_lint.tensors.tensor import Tensor
from precision_lint.workspace.modules import Site


class Uses(NamedTuple):
    """The places that use a thing. They are all of them only if nothing is `lost`."""

    places: list[Site]
    lost: list[tuple[Escape, Run]]


def made_at(item: object) -> list[Site]:
    """Where an item, and whatever it carries along, was made."""
    if isinstance(item, Tensor):
        taken = item.scaling and item.scaling.taken
        outputs = item.heads + item.follows if item.is_half else ()
        return [*(output.site for output in outputs), *([taken.site] if taken else [])]
    if isinstance(item, Optimizer):
        return [o.made.site for o in (item, *item.inner.of(Optimizer)) if o.made]
    if isinstance(item, Policy):
        return [site for site in (item.origin.site, item.made and item.made.site) if site]
    if isinstance(item, LossScale) or (isinstance(item, Layer) and item.is_model):
        return [item.site]
    return [item.origin] if isinstance(item, Api) and item.origin else []


def escapes_of(facts: Facts, made: Site) -> list[tuple[Escape, Run]]:
    return _escapes(facts).get(made, [])


@remembered
def _escapes(facts: Facts) -> dict[Site, list[tuple[Escape, Run]]]:
    found: dict[Site, list[tuple[Escape, Run]]] = {}
    for escape, run in facts.observed_in(Escape):
        found.setdefault(escape.made, []).append((escape, run))
    return found


def uses_of(facts: Facts, made: Site) -> Uses:
    """A policy goes wherever the models go that were made under it."""
    setters = [
        c.site
        for c in facts.everywhere(Call)
        if any(made in made_at(p) for p in c.result.of(Policy))
    ]
    models = [
        model.site
        for model, _ in facts.observed_in(events.ModelMade)
        if any(policy.site in setters for policy in model.policies)
    ]
    places = [site for site in setters if site is not made] + models
    for call in facts.everywhere(Call):
        others = (getattr(call, name, EMPTY) for name in ("scalers", "tensors", "policies"))
        values = (call.receiver, *others, *call.args.values())
        if any(made in made_at(item) for value in values for item in value.items):
            places.append(call.site)
    for access in facts.everywhere(events.Access):
        places += [access.site for item in access.receiver.items if made in made_at(item)]
    for kind in Use.__subclasses__():
        places += [use.site for use, _ in facts.observed_in(kind) if use.producer.site is made]
    ours = dict.fromkeys([made, *setters, *models])
    lost = [each for site in ours for each in escapes_of(facts, site)]
    return Uses(list(dict.fromkeys(places)), lost)
