import ast
from collections.abc import Iterator

from precision_lint.engine.registry import rule
from precision_lint.findings import Finding
from precision_lint.frameworks.keras import events, queries
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.interpreter.events import Escape
from precision_lint.interpreter.facts import Facts, by_site
from precision_lint.interpreter.reasons import Why
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Site


@rule("PRC402", "unused-policy")
def check(facts: Facts) -> Iterator[Finding[None]]:
    """A policy is built and never used.

    Constructing a policy changes nothing until it is set globally or given to a layer.

    Bad:
        policy = keras.mixed_precision.Policy("mixed_float16")

    Good:
        policy = keras.mixed_precision.Policy("mixed_float16")
        keras.mixed_precision.set_global_policy(policy)

    Fix: None: setting it changes what the program computes.
    """
    for site, calls in by_site(facts.events(events.PolicyMade)).items():
        policies = [policy for call in calls if call.live for policy in call.result.of(Policy)]
        wanted = any(policy.is_half for policy in policies)
        if wanted and _goes_nowhere(facts, site):
            advice = "pass it to `set_global_policy`, or as a layer's `dtype`"
            yield Finding(
                site,
                "this policy is never set or given to a layer, so it has no effect",
                advice,
                None,
            )


def _goes_nowhere(facts: Facts, site: Site) -> bool:
    statement = site.parent
    if isinstance(statement, ast.Expr):
        return not queries.expects_error(site)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    if (
        len(targets) != 1
        or not isinstance(targets[0], ast.Name)
        or isinstance(site.scope, ast.ClassDef)
    ):
        return False
    name = targets[0].id
    if isinstance(site.scope, ast.Module) and facts.workspace.takers(site.module.path, name):
        return False
    if any(
        escape.made is site
        for escape, _ in facts.observed_in(Escape)
        if escape.reason.why is Why.REFLECTION
    ):
        return False
    return all(map(_is_printed, variables.lookup(site, name).reads))


def _is_printed(read: Site) -> bool:
    call = getattr(read.statement, "value", None)
    return isinstance(call, ast.Call) and syntax.variable_name(call.func) == "print"
