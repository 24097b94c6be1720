"""Rewrites Apex's level O1 with autocast and a `GradScaler`."""

import ast

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.torch import events, loop_edits, spelling
from precision_lint.frameworks.torch.deprecated import Use
from precision_lint.interpreter.events import Event
from precision_lint.training.events import Backward, Forward, GradientRead, Measured, Stepped
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_BY_HAND = (
    "put each forward pass and loss in `torch.autocast`, take the loss and the step through a "
    "`GradScaler`, and call its `unscale_` before clipping"
)
_LEVELS = {
    "O0": "level O0 is plain float32; remove these calls, and call `loss.backward()`",
    "O2": f"level O2 has no equivalent, and the nearest keeps the model in float32: {_BY_HAND}",
    "O3": "for level O3, call `model.half()`, cast the inputs and outputs, and use no scaler",
}
_HARMLESS = (None, "models", "optimizers", "opt_level", "enabled", "verbosity")


@fixes("PRC141")
def to_native(finding: Finding[list[Use]], draft: Draft) -> None:
    calls = [(use.name.rpartition(".")[2], use.site) for use in finding.subject]
    starts = [site.at(site.call) for name, site in calls if name == "initialize" and site.call]
    if len(starts) != 1 or "scale_loss" not in dict(calls):
        raise NoFix(f"this file does not hold one whole loop; for level O1, {_BY_HAND}")
    start = starts[0]
    later = _after(draft, start)
    arguments = Arguments(draft, start)
    if odd := [each.keyword for each in arguments.all if each.keyword not in _HARMLESS]:
        raise NoFix(f"`{odd[0]}` has no direct equivalent; {_BY_HAND}")
    guard, flag = _switch(arguments)
    places = [site for _, site in calls] + [event.site for event in later]
    scaler = _make_scaler(draft, start, guard, flag, places)
    _drop_import(draft, finding.site, guard)
    for name, site in calls:
        if name != "initialize":
            _rewrite(draft, scaler, name, site)
    loop_edits.protect(draft, scaler, later)
    device = style.quoted(start.module, '"cuda"')

    def region(site: Site) -> str:
        if flag and site.scope is not start.scope and not _means_the_same(flag, site):
            raise NoFix(f"`{flag.text}` is not defined at {site}; {_BY_HAND}")
        return spelling.autocast(draft, site, device, "float16", flag.text if flag else "")

    forwards = [event.site for event in later if isinstance(event, Forward)]
    loop_edits.enclose(draft, [*forwards, *_namesakes(arguments)], region)
    draft.unsafe(
        "autocast casts other operations than Apex did, and only in the calls that were found"
    )


def _after(draft: Draft, start: Site) -> list[Event]:
    """What happens once Apex has patched PyTorch."""
    seen = [call for call in draft.facts.at(start, events.ApexCall) if call.live]
    levels = {call.level for call in seen}
    if levels != {"O1"}:
        level = str(levels.pop()) if len(levels) == 1 else ""
        raise NoFix(_LEVELS.get(level, f"only a run knows its level; for O1, {_BY_HAND}"))
    kinds = Forward, Backward, Measured, Stepped, GradientRead
    later = [
        event
        for event in draft.facts.everywhere(*kinds)
        if event.live
        and any(c.order < event.order for c in event.run.history(events.ApexCall) if c in seen)
    ]
    if elsewhere := next((e for e in later if e.site.module is not start.module), None):
        raise NoFix(f"the loop goes on at {elsewhere.site}; {_BY_HAND}")
    if not {Forward, Stepped} <= set(map(type, later)):
        raise NoFix(f"its forward pass or its step was not found; {_BY_HAND}")
    return sorted(later, key=lambda event: event.order)


def _namesakes(arguments: Arguments) -> list[Site]:
    """Other functions that call something by the model's name, as one that evaluates it does."""
    start, model = arguments.site, arguments.require(0, "models").value
    calls = [start.at(call) for call in syntax.calls_in(start.module.tree)]
    owner = start.at(start.scope).parent if model.text.startswith("self.") else None
    return [
        call
        for call in calls
        if call.at(call.node_as(ast.Call).func).text == model.text and call.scope is not start.scope
        if isinstance(call.scope, ast.FunctionDef) and (owner is None or owner in call.ancestors())
    ]


def _switch(arguments: Arguments) -> tuple[ast.If | None, Site | None]:
    """The `if` around the call, and the flag that turns Apex on."""
    site, enabled = arguments.site, arguments.find(2, "enabled")
    statement = site.at(site.statement)
    guard = statement.parent if statement.parent is not site.scope else None
    if guard is None:
        flag = enabled and enabled.value
    elif isinstance(guard, ast.If) and statement.node in guard.body and not enabled:
        flag = site.at(guard.test)
    else:
        raise NoFix(f"only a run knows whether it is initialised; {_BY_HAND}")
    if (flag and not style.is_simple(flag.node)) or (
        guard and site.at(guard).parent is not site.scope
    ):
        raise NoFix("assign the condition under which it is used to a variable, and run again")
    return guard, flag


def _means_the_same(flag: Site, site: Site) -> bool:
    """A parameter of the same name is taken to be given the same."""
    root = syntax.dotted(flag.node)[:1]
    parameters = {getattr(node, "arg", None) for node in ast.walk(site.scope)}
    return bool(root) and (root[0] in parameters or isinstance(flag.scope, ast.Module))


def _make_scaler(
    draft: Draft, start: Site, guard: ast.If | None, flag: Site | None, places: list[Site]
) -> str:
    statement, module = start.at(start.statement), start.module
    given = [
        argument.value.text for argument in Arguments(draft, start).all[:2] if not argument.keyword
    ]
    targets = getattr(statement.node, "targets", [None])[0]
    names = [start.at(node).text for node in getattr(targets, "elts", [targets]) if node]
    if statement.node is not start.parent or names not in ([], given):
        raise NoFix("assign its results to the variables that it is given, and run again")
    name = draft.fresh_name(module.top, "scaler")
    scopes = {p.scope for p in places if not draft.facts.at(p, Forward)}
    owner = start.at(start.scope).parent if start.scope is not module.tree else None
    if scopes != {start.scope} and isinstance(owner, ast.ClassDef):
        name = f"self.{name}"
    made = spelling.scaler(draft, start, style.quoted(module, '"cuda"'), flag.text if flag else "")
    if owner and scopes != {start.scope} and not name.startswith("self."):
        if flag:
            raise NoFix(f"the scaler must be passed between functions; {_BY_HAND}")
        loop_edits.define_above(draft, min(places, key=lambda p: p.position), f"{name} = {made}")
        draft.delete(start)
    elif guard is None:
        draft.replace(statement, f"{name} = {made}")
    elif _holds_only_apex(guard, statement):
        draft.replace(start.at(guard), f"{name} = {made}")
    else:
        draft.before(start.at(guard), f"{name} = {made}")
        draft.delete(start)
    return name


def _holds_only_apex(guard: ast.If, statement: Site) -> bool:
    others = [node for node in guard.body if node is not statement.node]
    imports = [node.body[0] if isinstance(node, ast.Try) else node for node in others]
    return not guard.orelse and all(
        isinstance(node, ast.ImportFrom) and (node.module, len(node.names)) == ("apex", 1)
        for node in imports
    )


def _drop_import(draft: Draft, alias: Site, guard: ast.If | None) -> None:
    """An import that nothing uses any more goes by itself, unless a `try` tests it."""
    attempt = alias.at(alias.statement).parent
    if not isinstance(attempt, ast.Try):
        return
    gives_up = all(
        isinstance(handler.body[-1], ast.Raise | ast.Pass) for handler in attempt.handlers
    )
    if len(attempt.body) > 1 or attempt.orelse or not gives_up:
        raise NoFix(
            "other code depends on whether Apex can be imported; remove that, and run again"
        )
    if not (guard and any(step.site.node is guard for step in draft.steps[alias.module])):
        draft.delete(alias.at(attempt))


def _rewrite(draft: Draft, scaler: str, name: str, site: Site) -> None:
    call = site.at(site.call) if site.call else None
    if call and name == "master_params":
        optimizer = Arguments(draft, call).require(0, "optimizer").value
        draft.replace(
            call,
            "[p for group in ",
            optimizer,
            style.quoted(site.module, '.param_groups for p in group["params"]]'),
        )
    elif call and name in ("state_dict", "load_state_dict"):
        draft.replace(site, f"{scaler}.{name}")
        draft.unsafe("a `GradScaler` cannot load the state that Apex saved")
    elif call and name == "scale_loss":
        match site.statement:
            case ast.With(
                [ast.withitem(_, ast.Name(bound))],
                [ast.Expr(ast.Call(ast.Attribute(ast.Name(used), "backward")) as backward)],
            ) if bound == used:
                loss = Arguments(draft, call).require(0, "loss").value
                rest = site.at(backward).text.removeprefix(used)
                draft.replace(site.at(site.statement), f"{scaler}.scale(", loss, f"){rest}")
            case _:
                raise NoFix(f"leave only `backward` in the block at {site}, and run again")
    else:
        raise NoFix(f"`{name}` at {site} has no direct equivalent; {_BY_HAND}")
