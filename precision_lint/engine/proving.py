"""Grants a fix the word "safe" only if the analysis knows every use of what it depends on."""

from pathlib import Path

from precision_lint.editing import patches
from precision_lint.editing.draft import Draft
from precision_lint.frameworks.keras import sight
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.workspace import syntax, unseen
from precision_lint.workspace.modules import Site


def prove(draft: Draft) -> None:
    """Make the fix unsafe for each dependency that is lost from sight, and say where."""
    if draft.dependencies and not draft.facts.is_complete:
        draft.unsafe("more files import this one than were followed, so not every use is known")
    for thing, made in dict.fromkeys(draft.dependencies):
        claim, search = sight.CLAIMS[thing]
        if lost := next(search(draft.facts, made), None):
            draft.unsafe(f"it assumes that {claim}, but at {lost[0]} {lost[1]}")
            draft.because.append(lost)


def prove_not_patched(draft: Draft, site: Site) -> None:
    """A patch of the old name would no longer reach the migrated code."""
    name = syntax.called_name(site.node) or "".join(syntax.dotted(site.node)[-1:])
    if name and (patch := patches.of(draft.facts, name)):
        draft.unsafe(f"the patch of `{name}` at {patch} must change with it")
        draft.because.append((patch, "it is patched here"))


def unseen_user(draft: Draft) -> unseen.User | None:
    """A file that the analysis has not followed, and that may need a policy's loss scale."""
    homes = {made.module.path for thing, made in draft.dependencies if thing == "policy"}
    return next(filter(None, (_user_of(draft.facts, home) for home in sorted(homes))), None)


@remembered
def _user_of(facts: Facts, home: Path) -> unseen.User | None:
    return next(unseen.users(facts.workspace, home), None)
