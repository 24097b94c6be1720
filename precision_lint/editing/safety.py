"""Decides whether a fix is safe. Every fix of every framework comes through here.

A fix is unsafe if its codemod says so, if anything puts one of its claims in doubt, or if its
finding rests on a guess from a name:

    self.scaler.step(optimizer)    a missing `update` is added, but nothing shows that this
                                   is a `GradScaler`, so the fix is unsafe
"""

import ast
from collections.abc import Iterator
from pathlib import Path

from precision_lint.editing.draft import Draft
from precision_lint.findings import Finding
from precision_lint.interpreter.events import Guessed
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.workspace import syntax, unseen
from precision_lint.workspace.modules import Module, Site
from precision_lint.workspace.syntax import FUNCTIONS

_OTHER_ERRORS = {"KeyboardInterrupt", "SystemExit", "StopIteration", "ImportError", "OSError"}
MAX_CALLERS = 4
_PATCHERS = frozenset({"patch", "object", "multiple", "setattr"})


@remembered
def guesses_in(facts: Facts) -> dict[Site, str]:
    return {guess.site: guess.meaning for guess, _ in facts.observed_in(Guessed)}


def prove(draft: Draft, finding: Finding[object]) -> None:
    """Make the fix unsafe for each claim that is in doubt, and say where."""
    if draft.dependencies and not draft.facts.is_complete:
        draft.unsafe("more files import this one than were followed, so not every use is known")
    for claim, made in dict.fromkeys(draft.dependencies):
        if lost := next(claim.doubts(draft.facts, made), None):
            draft.unsafe(f"it assumes that {claim.text}, but at {lost[0]} {lost[1]}")
            draft.because.append(lost)
    for site in (finding.site, *(site for site, _ in finding.because)):
        if not draft.risks and (guess := guesses_in(draft.facts).get(site)):
            draft.unsafe(f"it assumes from a name that {guess} at {site}")


def is_not_caught(draft: Draft, site: Site, callers: int = MAX_CALLERS) -> None:
    """A fix that repairs an error is unsafe if the program may count on that error."""
    if handler := next(_handlers(draft.facts, site, callers), None):
        draft.unsafe(f"the error may be meant, since the handler at {handler} catches it")


def prove_not_patched(draft: Draft, site: Site) -> None:
    """A patch of the old name would no longer reach the migrated code."""
    name = syntax.called_name(site.node) or "".join(syntax.dotted(site.node)[-1:])
    if name and (patch := _patch_of(draft.facts, name)):
        draft.unsafe(f"the patch of `{name}` at {patch} must change with it")
        draft.because.append((patch, "it is patched here"))


def unseen_user(draft: Draft) -> unseen.User | None:
    """A file that the analysis has not followed, and that may need a policy's loss scale."""
    homes = {made.module.path for claim, made in draft.dependencies if claim.is_global}
    return next(filter(None, (_user_of(draft.facts, home) for home in sorted(homes))), None)


@remembered
def _user_of(facts: Facts, home: Path) -> unseen.User | None:
    return next(unseen.users(facts.workspace, home), None)


@remembered
def _patch_of(facts: Facts, name: str) -> Site | None:
    """Where an attribute of this name is replaced, if it is anywhere."""
    modules = facts.workspace.modules_with(name)
    return next((site for module in modules for site in _patches(module, name)), None)


def _patches(module: Module, name: str) -> Iterator[Site]:
    imported = {
        (alias.asname or alias.name).partition(".")[0]
        for alias in module.parents
        if isinstance(alias, ast.alias)
    }
    for node in module.attributes.get(name, ()):
        if isinstance(node.ctx, ast.Store) and imported.intersection(syntax.dotted(node)[:1]):
            yield module.sites[node]
    for call in syntax.calls_in(module.tree):
        if syntax.called_name(call) in _PATCHERS:
            texts = [str(each.value) for each in call.args[:2] if isinstance(each, ast.Constant)]
            texts += [keyword.arg or "" for keyword in call.keywords]
            on_instance = syntax.dotted(syntax.argument(call, 0))[:1] == ("self",)
            if name in (text.rpartition(".")[2] for text in texts) and not on_instance:
                yield module.sites[call]


def _handlers(facts: Facts, site: Site, callers: int) -> Iterator[Site]:
    """Those that would catch an error at the site, in its function or in the callers of that."""
    if handler := _handler_around(site):
        yield handler
    elif callers and isinstance(site.scope, ast.FunctionDef):
        function = site.at(site.scope)
        for mention in mentions(facts, function, site.scope.name):
            yield from _handlers(facts, mention, callers - 1)


def _swallows_errors(handler: ast.ExceptHandler) -> bool:
    caught = syntax.identifiers(handler.type) - {""} if handler.type else {"Exception"}
    return not isinstance(handler.body[-1], ast.Raise) and not caught <= _OTHER_ERRORS


def _handler_around(site: Site) -> Site | None:
    inner = site.node
    for outer in site.ancestors():
        if isinstance(outer, FUNCTIONS):
            break
        if isinstance(outer, ast.Try) and inner in outer.body:
            for handler in filter(_swallows_errors, outer.handlers):
                return site.at(handler)
        if isinstance(outer, ast.With) and inner in outer.body:
            managers = (syntax.called_name(item.context_expr) or "" for item in outer.items)
            if any(name in ("suppress", "raises") or "Raises" in name for name in managers):
                return site.at(outer)
        inner = outer
    return None


def mentions(facts: Facts, function: Site, name: str) -> list[Site]:
    workspace = facts.workspace
    others = map(workspace.module, workspace.takers(function.module.path, name))
    return [
        module.sites[node]
        for module in (function.module, *others)
        for node in (*module.names.get(name, ()), *module.attributes.get(name, ()))
    ]
