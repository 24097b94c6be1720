"""Edits calls of `compile`, and what else a fixed scale affects on Keras 3."""

import ast
from collections.abc import Collection

from precision_lint.editing import helpers, style
from precision_lint.editing.arguments import Argument, Arguments
from precision_lint.editing.draft import Draft
from precision_lint.frameworks.findings import NoFix
from precision_lint.frameworks.keras import events, queries
from precision_lint.frameworks.keras.objects import Optimizer, Policy
from precision_lint.interpreter.facts import by_site
from precision_lint.interpreter.values import Unknown, possible
from precision_lint.tensors.scaling import Call
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site, Span

from ._scales import compiling_helper


def keep_compile_from_wrapping(draft: Draft, site: Site) -> None:
    arguments = Arguments(draft, site)
    if site.module.target == "keras3" and arguments.find(None, "auto_scale_loss") is None:
        arguments.append("auto_scale_loss=False")


def optimizer_argument(arguments: Arguments) -> Argument | None:
    found = arguments.find(0, "optimizer")
    if found is None and arguments.unpacks:
        reason = f"pass the optimizer by name to the `compile` at {arguments.site}, and run again"
        raise NoFix(reason, (arguments.site, "the model is compiled here"))
    return found


def scale_by_policy(draft: Draft, site: Site) -> None:
    """Have a helper apply whatever scale the model's policy holds when the program runs."""
    arguments = Arguments(draft, site)
    starred = [argument for argument in arguments.all if argument.starred]
    options = None
    if arguments.find(0, "optimizer") is None and len(starred) == 1:
        keywords = site.module.text.startswith("**", starred[0].span.start)
        options = starred[0].value if keywords and style.is_simple(starred[0].value.node) else None
    if any(name.startswith("with_policy_loss_scale") for name in syntax.identifiers(site.node)):
        return
    given = None if options else optimizer_argument(arguments)
    if given is not None and given.value.text == "None":
        return
    model = getattr(arguments.node.func, "value", None)
    name = site.module.source(model) if model is not None else ""
    if syntax.called_name(model) == "super":
        name = vars(site.scope)["args"].args[0].arg
    elif model is None or not style.is_simple(model):
        reason = f"assign the model that is compiled at {site} to a variable, and run again"
        raise NoFix(reason, (site, "the model is compiled here"))
    helper = helpers.use(draft, site, compiling_helper(draft.facts, site.module))
    if options is not None:
        chosen = style.quoted(site.module, f'{options.text}.get("optimizer", "rmsprop")')
        draft.wrap(options, "dict(", f", optimizer={helper}({name}, {chosen}))")
    elif given is None:
        arguments.append(style.quoted(site.module, f'optimizer={helper}({name}, "rmsprop")'))
    else:
        draft.wrap(given.value, f"{helper}({name}, ", ")")
    keep_compile_from_wrapping(draft, site)


def widen_check(draft: Draft, site: Site) -> None:
    """Make `isinstance(optimizer, LossScaleOptimizer)` hold for a fixed scale too."""
    subject = site.at(vars(site.node)["args"][0])
    if not style.is_simple(subject.node):
        raise NoFix(f"assign the optimizer that is tested at {site} to a variable, and run again")
    factor = style.quoted(site.module, f'getattr({subject.text}, "loss_scale_factor", None)')
    checks = draft.facts.at(site, events.WrapperTest)
    if all(isinstance(item, Optimizer) for call in checks for item in call.scalers.items):
        factor = f"{subject.text}.loss_scale_factor"
    plain = isinstance(site.parent, ast.If | ast.Assign | ast.Return | ast.Assert)
    line = site.module.lines(Span(site.span.end, site.span.end))
    extra = f"or {factor} is not None"
    if plain and line.end - line.start + len(extra) <= style.line_length(site.module.text):
        draft.wrap(site, "", f" {extra}")
    elif "\n" in site.text:
        Arguments(draft, site).realign(1)
        column = site.span.start - site.module.lines(site.span).start + 1
        draft.wrap(site, "(", f"\n{' ' * column}{extra})")
    elif line.end - line.start + len(extra) + 2 > style.line_length(site.module.text):
        indent = style.indent_at(site.module.text, site.module.span(site.statement).start)
        inner = indent + style.continuation(site.module.text)
        draft.wrap(site, f"(\n{inner}", f"\n{inner}{extra}\n{indent})")
    else:
        draft.wrap(site, "(", f" {extra})")


def follow_fixed_scale(
    draft: Draft, made_by: Collection[Site], done: Collection[Site] = ()
) -> None:
    """On Keras 3 a fixed scale is no wrapper, which `compile` and `isinstance` must be told.

    The calls of `compile` in `done` have been told already.
    """
    facts = draft.facts

    def is_ours(item: object) -> bool:
        made = item.made if isinstance(item, Optimizer) and item.may_be_fixed else None
        return made is not None and made.site in made_by

    for site, calls in by_site(facts.events(events.Compiled)).items():
        if site not in done and any(is_ours(item) for call in calls for item in call.scalers.items):
            automatic = any(_wraps_another(call) for call in calls)
            if automatic:
                scale_by_policy(draft, site)
            elif any(
                p.name in (None, "mixed_float16") for c in calls for p in c.policies.of(Policy)
            ):
                keep_compile_from_wrapping(draft, site)
    fixed = any(
        is_ours(item) for site in made_by for c in facts.at(site, Call) for item in c.result.items
    )
    for call in queries.wrapper_checks(facts):
        if any(is_ours(item) or (fixed and type(item) is Unknown) for item in call.scalers.items):
            widen_check(draft, call.site)


def _wraps_another(call: events.Compiled) -> bool:
    """Whether this `compile` also gets optimizers that it ought to wrap."""
    for item, first in call.scalers:
        scales = isinstance(item, Optimizer) and item.scaling != "none"
        for policy, second in call.policies.cases(Policy) if not scales else ():
            wraps = policy.name in (None, "mixed_float16")
            if wraps and possible(call.condition, first, second, disabled=True):
                return True
    return False


def optimizer_call(draft: Draft, site: Site) -> Arguments | None:
    """The arguments of an expression that makes one of Keras's optimizers."""
    calls = draft.facts.at(site, Call)
    plain = calls and all(
        isinstance(c, events.OptimizerMade) and queries.family(c) == "keras" for c in calls
    )
    return Arguments(draft, site) if plain else None
