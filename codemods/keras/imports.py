"""Points imports, aliases and uses at the stable API, where only the name differs."""

import ast

from precision_lint.editing import style
from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Reimport
from precision_lint.engine.registry import fixes
from precision_lint.findings import Finding, NoFix
from precision_lint.frameworks.keras import escapes, events, legacy, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.frameworks.keras.objects import Policy
from precision_lint.interpreter.events import Reference
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

from ._names import new_binding, new_path, require_in_sight, require_public_layers, respell

NO_EQUIVALENT = "nothing public replaces it"


@fixes("PRC105", "PRC116")
def retarget(finding: Finding[Use], draft: Draft) -> None:
    use = finding.subject
    site, kind = use.site, use.symbol.kind
    if kind == symbols.DEVICE_CHECK and use.role != "holder":
        _delete_check(draft, site)
        return
    if kind == symbols.OTHER:
        raise NoFix(NO_EQUIVALENT)
    if use.role == "holder" and legacy.escapes(draft.facts, use):
        require_in_sight(draft, use)
        if kind == symbols.MODULE:
            draft.depends_on(escapes.OLD_NAME, site)
    if not isinstance(site.node, ast.alias):
        if new_path(draft.facts, use.references[0]) is None:
            raise NoFix("call it directly where it is used, and run again")
        respell(draft, use)
        return
    require_public_layers(draft, use)
    if new_path(draft.facts, use.references[0]) is None:
        _require_local(draft, use)
    statement = site.statement
    draft.ties.add(statement)
    if isinstance(statement, ast.ImportFrom):
        _from_import(draft, site.at(statement), statement)
    else:
        _plain_import(draft, use)


def _delete_check(draft: Draft, site: Site) -> None:
    call = site.call
    given = [*call.args, *(keyword.value for keyword in call.keywords)] if call else []
    if (
        not call
        or not isinstance(site.at(call).parent, ast.Expr)
        or not all(map(style.is_pure, given))
    ):
        raise NoFix(NO_EQUIVALENT)
    draft.delete(site)


def _require_local(draft: Draft, use: Use) -> None:
    alias = vars(use.site.node)
    if draft.facts.workspace.is_exported(use.site.module, alias["asname"] or alias["name"]):
        raise NoFix(f"other modules may import it from here, and {NO_EQUIVALENT}")


def _plain_import(draft: Draft, use: Use) -> None:
    path = new_path(draft.facts, use.references[0])
    if path is None:
        raise NoFix("import the function that you need from it, and run again")
    asname = use.site.node_as(ast.alias).asname
    if not asname and not path.startswith(use.api.path.partition(".")[0] + "."):
        path = use.api.path.partition(".")[0]
    draft.add(Reimport(use.site, "", path, asname))


def _from_import(draft: Draft, site: Site, statement: ast.ImportFrom) -> None:
    """Rewrite the whole statement, the same way for each of its names."""
    steps = []
    for alias in map(site.at, statement.names):
        references = draft.facts.at(alias, Reference)
        if not references or alias in draft.kept:
            continue
        path = new_path(draft.facts, references[0])
        if path is None or _is_imported_already(draft, references[0], path):
            steps.append(Reimport(alias))
        elif alias.node_as(ast.alias).name == "*":
            steps.append(Reimport(alias, path, "*"))
        else:
            home, _, name = path.rpartition(".")
            bound = new_binding(draft.facts, references[0])
            steps.append(Reimport(alias, home, name, bound if bound != name else None))
    if sum(not step.name for step in steps) == len(statement.names):
        draft.delete(site)
    else:
        for step in steps:
            draft.add(step)


def _is_imported_already(draft: Draft, reference: Reference, path: str) -> bool:
    if reference.site.node_as(ast.alias).name == "*":
        return False
    bound = new_binding(draft.facts, reference)
    return any(
        (found.name, found.api.path) == (bound, path)
        and reference.site.statement
        in vars(reference.site.module.parents[found.statement]).get("body", ())
        for found in draft.facts.imports(reference.site.module).values()
    )


@fixes("PRC101", "PRC102", "PRC106")
def rename(finding: Finding[Use], draft: Draft) -> None:
    use = finding.subject
    if use.role == "other":
        require_in_sight(draft, use)
    respell(draft, use)


@fixes("PRC110")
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
