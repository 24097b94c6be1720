"""Respells a stale symbol, in the way that the file already imports Keras."""

import ast
from collections.abc import Sequence

from precision_lint.editing.draft import Draft
from precision_lint.findings import NoFix
from precision_lint.frameworks.keras import legacy, queries, spelling, symbols
from precision_lint.frameworks.keras.legacy import Use
from precision_lint.interpreter.events import Reference
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace.modules import Site


def new_path(facts: Facts, reference: Reference) -> str | None:
    """What a stale import or alias will stand for, or None if nothing public does."""
    symbol = legacy.symbol_of(reference)
    if symbol.kind == symbols.MODULE and not symbol.root:
        return "tensorflow.compat.v1.mixed_precision"
    if symbol.kind not in (symbols.MODULE, *symbols.STABLE, *symbols.V1_MEMBERS):
        return None
    root = spelling.new_home(facts, reference.site.module, symbol.root)
    return symbols.stable_paths(symbol.kind, root)[0]


def new_binding(facts: Facts, holder: Reference) -> str:
    """The name that a stale import will bind. It changes only if all its uses are known."""
    alias, module = holder.site.node, holder.site.module
    assert isinstance(alias, ast.alias)
    old, new = alias.asname or alias.name, (new_path(facts, holder) or "").rpartition(".")[2]
    seen = {r.site for r in facts.everywhere(Reference) if r.api.origin == holder.site} - {
        holder.site
    }
    all_known = seen == {module.sites[node] for node in module.names.get(old, ())}
    clash = new in module.names or new in module.binders
    exported = facts.workspace.is_exported(module, old) or old in module.strings
    return old if alias.asname or not new or not all_known or clash or exported else new


def _holder(draft: Draft, use: Use) -> Reference | None:
    """The stale import or alias that a use goes through."""
    found = [
        ref for site in use.holders for ref in draft.facts.at(site, Reference) if ref.is_literal_use
    ]
    return found[0] if found else None


def respell(draft: Draft, use: Use, kind: str | None = None) -> None:
    """Make a use name the stable symbol of its kind."""
    kind = kind or use.symbol.kind
    site, node = use.site, use.site.node
    if not isinstance(node, ast.Name | ast.Attribute):
        if any(reference.is_literal_use for reference in use.references):
            raise NoFix("the name is given as a string; write the attribute out")
        if use.holders & draft.kept:
            raise NoFix("it is taken from a collection that still holds the legacy name")
        return
    if len({legacy.symbol_of(reference).kind for reference in use.references}) > 1:
        raise NoFix("this name stands for different things on different paths")
    require_public_layers(draft, use)
    root = spelling.new_home(draft.facts, site.module, use.symbol.root)
    paths = symbols.stable_paths(kind, root)
    if kind == symbols.MODULE and not use.symbol.root:
        paths = symbols.tensorflow_paths("compat.v1.mixed_precision")
    text = _in_place(draft, use, paths)
    if text != site.text:
        draft.replace(site, spelling.spell(draft, site, paths) if text is None else text)


def _in_place(draft: Draft, use: Use, paths: Sequence[str]) -> str | None:
    """A spelling that begins as the present one does."""
    site, node = use.site, use.site.node
    holder = _holder(draft, use)
    if holder is not None and use.holders & draft.kept:
        return None
    if holder is not None and not use.references[0].is_literal_use:
        local = isinstance(holder.site.node, ast.alias) and holder.site.module is site.module
        if local and isinstance(node, ast.Name) and holder.site.node_as(ast.alias).name == node.id:
            return new_binding(draft.facts, holder)
        return site.text
    if holder is not None:
        home, _, member = paths[0].rpartition(".")
        if (new_path(draft.facts, holder) or "").rpartition(".")[2] != "mixed_precision":
            return None
        if ("compat.v1" in home) != ("compat.v1" in (new_path(draft.facts, holder) or "")):
            return None
        if isinstance(node, ast.Name):  # from a star import
            return member
        while isinstance(node, ast.Attribute) and _is_spelt(draft.facts, site.at(node)):
            node = node.value
        base = site.module.source(node)
        if (
            isinstance(node, ast.Name)
            and isinstance(alias := holder.site.node, ast.alias)
            and alias.name == base
        ):
            base = new_binding(draft.facts, holder) if holder.site.module is site.module else base
        return base if use.symbol.kind == symbols.MODULE else f"{base}.{member}"
    reached = use.api.path
    while isinstance(node, ast.Attribute) and reached.endswith(f".{node.attr}"):
        node, reached = node.value, reached.rpartition(".")[0]
        for path in paths:
            if path.startswith(reached + "."):
                return site.module.source(node) + path[len(reached) :]
    return None


def _is_spelt(facts: Facts, site: Site) -> bool:
    return any(reference.is_literal_use for reference in facts.at(site, Reference))


def replace_callee(draft: Draft, call: Site, text: str) -> None:
    draft.replace(call.at(call.node_as(ast.Call).func), text)


def restate_callee(draft: Draft, call: Site) -> None:
    """Respell what is being called, if it is stale."""
    use = legacy.use_at(draft.facts, call.at(call.node_as(ast.Call).func))
    if use is not None:
        respell(draft, use)


def require_public_layers(draft: Draft, use: Use) -> None:
    if use.symbol.detached and symbols.DETACHED_ROOT in queries.layer_roots(draft.facts):
        raise NoFix("some layers come from `tensorflow.python.keras` too; move them all together")


def require_in_sight(draft: Draft, use: Use) -> None:
    """A class whose arguments changed may be renamed only if all its calls can be seen."""
    stored = isinstance(use.site.parent, ast.Dict | ast.Tuple | ast.List)
    if use.symbol.legacy and legacy.escapes(draft.facts, use) and not stored:
        raise NoFix("the class is handed to code that may call it with a loss scale")
