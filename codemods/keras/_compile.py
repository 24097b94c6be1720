"""Finds and changes the optimizer of a call of `compile`."""

from precision_lint.editing import style
from precision_lint.editing.arguments import Argument, Arguments
from precision_lint.editing.draft import Draft
from precision_lint.findings import NoFix
from precision_lint.frameworks.keras import events
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

from . import _wrappers


def _partial(draft: Draft, site: Site) -> Arguments | None:
    """The `functools.partial` through which a call reaches `compile`, if it always does."""
    bound, *others = {call.args.bound_at for call in draft.facts.at(site, events.Compiled)}
    if others:
        raise NoFix(f"call `compile` directly at {site}, and run again")
    return Arguments(draft, bound) if bound else None


def optimizer_argument(draft: Draft, site: Site) -> Argument | None:
    """Where the optimizer is written, or None if it is surely left out."""
    arguments, bound = Arguments(draft, site), _partial(draft, site)
    found = arguments.find(None if bound and bound.find(1) else 0, "optimizer")
    if found is None and bound and not arguments.unpacks and bound.site.module is site.module:
        found = bound.find(1, "optimizer")
    calls = draft.facts.at(site, events.Compiled)
    if found is None and any(c.args.more or c.args.get(0, "optimizer") for c in calls):
        reason = f"pass the optimizer by name to the `compile` at {site}, and run again"
        raise NoFix(reason, (site, "the model is compiled here"))
    return found


def _model(draft: Draft, site: Site, optimizer: Argument | None) -> str:
    """The model, as it is written where its optimizer is."""
    method, bound = vars(site.node)["func"], _partial(draft, site)
    if bound and (optimizer in bound.all or bound.site.scope is site.scope):
        method = bound.all[0].value.node
    model = method.value if getattr(method, "attr", None) == "compile" else None
    if syntax.called_name(model) == "super":
        return str(vars(site.scope)["args"].args[0].arg)
    if model is None or not style.is_simple(model):
        reason = f"assign the model that is compiled at {site} to a variable, and run again"
        raise NoFix(reason, (site, "the model is compiled here"))
    return site.module.source(model)


def scale_by_policy(draft: Draft, site: Site) -> None:
    """Have a helper apply whatever scale the model's policy holds when the program runs."""
    if any(name.startswith("with_policy_loss_scale") for name in syntax.identifiers(site.node)):
        return
    arguments = Arguments(draft, site)
    starred = [argument for argument in arguments.all if argument.stars]
    options = None
    if arguments.find(0, "optimizer") is None and [each.stars for each in starred] == [2]:
        usable = style.is_simple(starred[0].value.node) and not _partial(draft, site)
        options = starred[0].value if usable else None
    given = None if options else optimizer_argument(draft, site)
    if given is not None and given.value.text == "None":
        return
    model = _model(draft, site, given)
    helper = _wrappers.with_policy_loss_scale(draft, site)
    if options is not None:
        chosen = style.quoted(site.module, f'{options.text}.get("optimizer", "rmsprop")')
        draft.wrap(options, "dict(", f", optimizer={helper}({model}, {chosen}))")
    elif given is None:
        arguments.append(style.quoted(site.module, f'optimizer={helper}({model}, "rmsprop")'))
    else:
        draft.wrap(given.value, f"{helper}({model}, ", ")")
