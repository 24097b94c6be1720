"""Finds each use of a deprecated name in the text, whether or not the analysis ran that code."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from precision_lint.frameworks.torch import events, symbols
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.workspace import flow, syntax, variables
from precision_lint.workspace.modules import Module, Site
from precision_lint.workspace.outline import IMPORTERS
from precision_lint.workspace.variables import Variable

_SPELLINGS = [frozenset(name.split(".")[1:]) for name in symbols.DEPRECATED]
"""The words that a module needs to spell each name."""


_LAST_NAMES = frozenset(name.rpartition(".")[2] for name in symbols.DEPRECATED)


class Use(NamedTuple):
    """An expression that means a name. It goes through the import at `holder`, if through any."""

    site: Site
    name: str
    holder: Site | None


def _is_live(facts: Facts, site: Site) -> bool:
    return facts.ruled_out(site.module).isdisjoint([site.node, *site.ancestors()])


@remembered
def mentions(facts: Facts, module: Module) -> list[Use]:
    """Every longest dotted name that begins with an import of PyTorch or Apex."""
    imports: dict[Variable, dict[Site, str]] = {}
    for alias, found in facts.imports(module).items():
        if found.api.path.startswith(("torch", "apex")):
            site = module.sites[alias]
            imports.setdefault(variables.lookup(site, found.name), {})[site] = found.api.path
    found_uses = [
        use
        for variable, paths in imports.items()
        if not _is_assigned(variable)
        for read in variable.reads
        if _is_live(facts, read) and (use := _resolved(read, paths))
    ]
    return sorted(found_uses, key=lambda use: use.site.position)


def _resolved(site: Site, paths: dict[Site, str]) -> Use | None:
    earlier = [alias for alias in paths if alias.position < site.position] or [*paths]
    if len(set(paths.values())) > 1 and len(earlier) > 1:
        return None
    path = paths[earlier[-1]]
    while (
        isinstance(site.parent, ast.Attribute)
        and symbols.spelling(path)[0] not in symbols.DEPRECATED
    ):
        path, site = f"{path}.{site.parent.attr}", site.at(site.parent)
    return Use(site, symbols.spelling(path)[0], earlier[-1])


def _is_assigned(variable: Variable) -> bool:
    """Whether it is bound to something else than None, which nothing can call."""
    values = (
        t.parent.value if isinstance(t.parent, ast.Assign) else None for t in variable.targets
    )
    return variable.is_parameter or any(syntax.literal(value) is not None for value in values)


def other_binding(facts: Facts, use: Use) -> Site | None:
    """Where the name of a use's import is also imported or defined as something else."""
    if use.holder is None:
        return None
    imports = {use.site.at(alias): each for alias, each in facts.imports(use.site.module).items()}
    ours = imports[use.holder]
    for site in variables.lookup(use.holder, ours.name).bindings:
        is_same = site in imports and imports[site].api.path == ours.api.path
        if not is_same and not isinstance(site.node, ast.Name) and _is_live(facts, site):
            return site
    stars = map(use.site.at, use.site.module.binders.get("*", ()))
    later = (star for star in stars if star.position > use.holder.position)
    return next((star for star in later if _may_bind(facts, star, ours.name)), None)


def _may_bind(facts: Facts, star: Site, name: str) -> bool:
    """Whether a star import of a module of the project may bring in a name."""
    statement = star.at(star.parent).node_as(ast.ImportFrom)
    chain = facts.workspace.resolver.resolve(
        star.module.path, statement.module or "", statement.level
    )
    if not chain or chain[-1] not in facts.workspace.digests:
        return (statement.module or "").startswith("torch")
    source = facts.workspace.module(chain[-1])
    return bool(variables.lookup(source.top, name).bindings) or "*" in source.binders


def _named_alike(facts: Facts, module: Module) -> Iterator[Site]:
    for name in sorted(_LAST_NAMES):
        if facts.workspace.has_word(module.path, name):
            yield from called_so(module, name)


def called_so(module: Module, name: str) -> Iterator[Site]:
    """The reads of an attribute of this name, or of what is imported by it from anywhere."""
    attributes = module.attributes.get(name, ())
    yield from (module.sites[node] for node in attributes if isinstance(node.ctx, ast.Load))
    for alias in module.parents:
        if isinstance(alias, ast.alias) and alias.name == name:
            yield from variables.lookup(module.sites[alias], alias.asname or name).reads


def uses(facts: Facts) -> Iterator[Use]:
    words = facts.workspace.words
    modules = (m for m in facts.scripts if any(map(words(m.path).issuperset, _SPELLINGS)))
    written = [u for m in modules for u in mentions(facts, m) if u.name in symbols.DEPRECATED]
    yield from written
    seen = {use.site for use in written}
    for site in (site for module in facts.scripts for site in _named_alike(facts, module)):
        path = None if site in seen else flow.origin(facts.workspace, site)
        name = symbols.spelling(path)[0] if isinstance(path, str) else ""
        if name in symbols.DEPRECATED and _is_live(facts, site):
            seen.add(site)
            yield Use(site, name, None)
    for call in facts.observed(events.Named):
        callee = call.site.callee
        if callee is None or callee in seen:
            continue
        if isinstance(callee.node, ast.Name):  # Another module of the project passes the import on.
            bindings = variables.lookup(callee).bindings
            is_member = all(isinstance(binding.node, ast.alias) for binding in bindings)
        else:
            is_member = call.name.endswith(f".{syntax.called_name(call.site.node)}")
        if is_member:
            yield Use(callee, call.name, None)


def _may_be_loaded(facts: Facts, module: Module, name: str) -> bool:
    """Whether another module may hold this one in a variable, and take the name from that."""
    importers = facts.workspace.importers[module.path]
    for other in facts.workspace.modules_with(name):
        if other.path in importers or IMPORTERS & {*other.names, *other.attributes}:
            reads = map(other.sites.__getitem__, other.attributes.get(name, ()))
            if other is not module and not all(flow.origin(facts.workspace, r) for r in reads):
                return True
    return False


def new_home(facts: Facts, holder: Site) -> tuple[str, str] | None:
    """The module and name that an import of something deprecated can take in its place.

    It has none if what it binds is passed on, or is imported more than once in its scope.
    """
    module = holder.module
    imports = facts.imports(module)
    found = next(each for alias, each in imports.items() if alias is holder.node)
    name = symbols.spelling(found.api.path)[0]
    ours = [use for use in mentions(facts, module) if use.holder is holder]
    variable = variables.lookup(holder, found.name)
    twins = [site for site in variable.bindings if site.node in imports]
    shared = variable.scope is module.tree and facts.workspace.is_exported(module, found.name)
    shared = shared or variables.is_reflected(module) or _may_be_loaded(facts, module, found.name)
    if shared or len(twins) > 1 or not all(use.name in symbols.DEPRECATED for use in ours):
        return None
    if not all(_is_live(facts, read) for read in variable.reads):
        return None  # A fallback for an older version still needs it.
    if any({"autocast_mode", "grad_scaler"} & {*syntax.dotted(use.site.node)} for use in ours):
        return None
    if name in symbols.OLD_MODULES:
        return (
            ("torch", "amp") if isinstance(found.statement, ast.ImportFrom) else ("", "torch.amp")
        )
    if name in symbols.DEPRECATED and ".amp." in name:
        return "torch.amp", name.rpartition(".")[2]
    return None
