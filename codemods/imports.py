"""Points an import or alias at the stable API."""

import ast
import re

from precision_lint.editing import style
from precision_lint.editing.draft import Draft
from precision_lint.engine.registry import mends
from precision_lint.frameworks.findings import Finding, NoFix
from precision_lint.frameworks.keras import legacy, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.events import Reference
from precision_lint.workspace.modules import Site, Span

from ._names import new_binding, new_path, require_in_sight, require_public_layers, respell

NO_EQUIVALENT = "nothing public replaces it"


@mends("PRC105", "PRC116")
def retarget(finding: Finding[Use], draft: Draft) -> None:
    use = finding.subject
    site, kind = use.site, use.symbol.kind
    if kind == symbols.OTHER:
        raise NoFix(NO_EQUIVALENT)
    if use.role == "holder" and legacy.escapes(draft.facts, use):
        require_in_sight(draft, use)
        if kind == symbols.MODULE:
            draft.unsafe("the module is handed to code that may use its old names")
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


def _require_local(draft: Draft, use: Use) -> None:
    alias = vars(use.site.node)
    if draft.facts.workspace.is_exported(use.site.module, alias["asname"] or alias["name"]):
        raise NoFix(f"other modules may import it from here, and {NO_EQUIVALENT}")


def _plain_import(draft: Draft, use: Use) -> None:
    path = new_path(draft.facts, use.references[0])
    if path is None:
        raise NoFix("import the function that you need from it, and run again")
    asname = vars(use.site.node)["asname"]
    if not asname and not path.startswith(use.api.path.partition(".")[0] + "."):
        path = use.api.path.partition(".")[0]
    draft.replace(use.site, f"{path} as {asname}" if asname else path)


def _from_import(draft: Draft, site: Site, statement: ast.ImportFrom) -> None:
    """Rewrite the whole statement, the same way for each of its names."""
    homes: dict[str, list[tuple[ast.alias, str]]] = {}
    for alias in statement.names:
        home, text = statement.module or "", site.module.source(alias)
        references = draft.facts.at(site.at(alias), Reference)
        if references and site.at(alias) not in draft.kept:
            path = new_path(draft.facts, references[0])
            if path is None or _is_imported_already(draft, references[0], path):
                continue
            if alias.name == "*":
                home = path
            else:
                home, _, text = path.rpartition(".")
                bound = new_binding(draft.facts, references[0])
                text += f" as {bound}" if bound != text else ""
        homes.setdefault(home, []).append((alias, text))
    if not homes:
        draft.delete(site)
    elif len(homes) == 1 and len(listed := next(iter(homes.values()))) == len(statement.names):
        written = re.compile(r"from[\s\\]+([\w.]+)").match(site.module.text, site.span.start)
        assert written is not None
        draft.add(site.module, Span(*written.span(1)), next(iter(homes)))
        for alias, text in listed:
            draft.replace(site.at(alias), text)
    else:
        alone = style.owns_its_lines(site.module, statement)
        joint = "\n" + style.indent_at(site.module.text, site.span.start) if alone else "; "
        lines = [
            f"from {home} import {', '.join(t for _, t in names)}" for home, names in homes.items()
        ]
        draft.replace(site, joint.join(lines))


def _is_imported_already(draft: Draft, reference: Reference, path: str) -> bool:
    if vars(reference.site.node)["name"] == "*":
        return False
    bound = new_binding(draft.facts, reference)
    return any(
        (found.name, found.api.path) == (bound, path)
        and reference.site.statement
        in vars(reference.site.module.parents[found.statement]).get("body", ())
        for found in draft.facts.imports(reference.site.module).values()
    )
