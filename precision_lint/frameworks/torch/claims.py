"""The claims that PyTorch's fixes rest on, and the places that put them in doubt."""

from collections.abc import Iterator

from precision_lint.editing.draft import Claim
from precision_lint.findings import Because
from precision_lint.interpreter.facts import Facts
from precision_lint.training.events import ScalerEvent, ScalerMade, ScalerUsed, Stepped, Updated
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site


def _made_elsewhere(facts: Facts, call: Site) -> Iterator[Because]:
    """A fix repairs what PyTorch's own scaler raises on. Another class may not raise."""
    made = {event.scaler for event in facts.everywhere(ScalerMade)}
    if any(event.scaler not in made for event in facts.at(call, ScalerEvent)):
        yield call, "it comes from out of sight"


def _handed_on(facts: Facts, call: Site) -> Iterator[Because]:
    ours = {event.scaler for event in facts.at(call, ScalerEvent)} - {None}
    for use in facts.everywhere(ScalerUsed):
        if use.scaler in ours and not use.method:
            yield (call if use.site is use.site.module.top else use.site), "it goes out of sight"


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


def _read_later(facts: Facts, step: Site) -> Iterator[Because]:
    """A loop that turns once does not raise, and an update would change what is read."""
    scalers = {each.scaler for each in facts.at(step, Stepped)}
    for use in facts.everywhere(ScalerUsed):
        if use.scaler in scalers and use.method in ("get_scale", "state_dict"):
            yield use.site, "its scale is read"


PLAIN_SCALER = Claim("this is a plain `GradScaler`", _made_elsewhere)
ANY_CLASS = Claim("all that gets the scaler takes the new class", _handed_on)
NOT_UPDATED = Claim("nothing else updates the scaler for this step", _other_updates)
SECOND_STEP = Claim("there is a second step, which raises", _read_later)
