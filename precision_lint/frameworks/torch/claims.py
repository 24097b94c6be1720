"""The claims that PyTorch's fixes rest on, and the places that put them in doubt."""

import ast
from collections.abc import Iterator

from precision_lint.editing.draft import Claim
from precision_lint.findings import Because
from precision_lint.interpreter.facts import Facts
from precision_lint.training.events import ScalerEvent, ScalerMade, ScalerUsed, Stepped, Updated
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site


def _made_elsewhere(facts: Facts, call: Site) -> Iterator[Because]:
    """A fix repairs what PyTorch's own scaler raises on. Another class may not raise."""
    made = {event.scaler for event in facts.everywhere(ScalerMade)}
    if any(event.scaler not in made for event in facts.at(call, ScalerEvent)):
        yield call, "it comes from code that was not analysed"


def _handed_on(facts: Facts, call: Site) -> Iterator[Because]:
    ours = {event.scaler for event in facts.at(call, ScalerEvent)} - {None}
    for use in facts.everywhere(ScalerUsed):
        if use.scaler in ours and not use.method:
            yield (
                (call if use.site is use.site.module.top else use.site),
                "it goes to code that was not analysed",
            )


def _other_updates(facts: Facts, step: Site) -> Iterator[Because]:
    steps = facts.at(step, Stepped)
    if not all(each.iterations for each in steps):
        yield step, "a caller may do so"
    scalers = {each.scaler for each in steps}
    updates = [update.site for update in facts.everywhere(Updated) if update.scaler in scalers]
    name = syntax.dotted(step.receiver.node if step.receiver else None)[-1:]
    for update in step.module.attributes.get("update", ()):
        updates += [step.at(update)] if syntax.dotted(update.value)[-1:] == name else []
    yield from ((site, "there is an `update`") for site in updates)


def _without_second_step(facts: Facts, step: Site) -> Iterator[Because]:
    """Only a second step of one optimizer raises. Without that, an update changes the scale."""
    for given in step.arguments[:1]:
        names = (given.at(node) for node in ast.walk(given.node) if isinstance(node, ast.Name))
        loops = {node for node in step.ancestors() if isinstance(node, ast.For | ast.While)}
        for target in (target for name in names for target in variables.lookup(name).targets):
            if loops.intersection(target.ancestors()):
                yield target, "the optimizer may be another one each time"
    scalers = {each.scaler for each in facts.at(step, Stepped)}
    for use in facts.everywhere(ScalerUsed):
        if use.scaler in scalers and use.method in ("get_scale", "state_dict"):
            yield use.site, "its scale is read"


PLAIN_SCALER = Claim("this is a plain `GradScaler`", _made_elsewhere)
ANY_CLASS = Claim("all that gets the scaler takes the new class", _handed_on)
NOT_UPDATED = Claim("nothing else updates the scaler for this step", _other_updates)
SECOND_STEP = Claim("there is a second step, which raises", _without_second_step)
