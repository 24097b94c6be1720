"""Renames what differs only in name."""

from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import events, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.workspace import syntax

from ._names import require_in_sight, respell


@mends("PRC101", "PRC102", "PRC106")
def rename(finding: Finding[Use], draft: Draft) -> None:
    use = finding.subject
    if use.role == "other":
        require_in_sight(draft, use)
    respell(draft, use)


@mends("PRC110")
def rename_base(finding: Finding[Use], draft: Draft) -> None:
    use = finding.subject
    if use.symbol.kind == symbols.WRAPPER:
        raise NoFix("the wrapper's arguments and internals changed; port the class by hand")
    definition = use.site.at(use.site.parent)
    made = [p for call in draft.facts.events(events.OwnPolicyMade) for p in call.result.of(Policy)]
    ours = [p for p in made if p.cls and any(cls.site == definition for cls in p.cls.lineage)]
    if "loss_scale" in syntax.identifiers(definition.node) or any(
        policy.scale is not None for policy in ours
    ):
        raise NoFix("the class takes a loss scale; give that to the optimizer, and drop it here")
    respell(draft, use)
