"""Where helpers go: after a module's imports, and once only if their users share a module."""

import ast
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from precision_lint.editing import reachable, style
from precision_lint.editing.draft import Draft, Homes
from precision_lint.editing.steps import AlsoImport
from precision_lint.frameworks.keras import spelling, words
from precision_lint.interpreter.events import Reference
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.import_effects import Import
from precision_lint.tensors.scaling import Call
from precision_lint.workspace import outline, syntax
from precision_lint.workspace.modules import Module, Site

_NEEDS_HELPER = words.VOCABULARY.words | {"compile", "gradient", "apply_gradients", "optimizers"}


@remembered
def opening(facts: Facts, module: Module) -> tuple[ast.stmt | None, list[Import]]:
    """The last import before anything that could need a helper, and the framework's up to it."""
    happens = {
        event.site.statement
        for event in facts.everywhere(Call, Reference)
        if event.site.module is module and event.site is not module.top
    }
    anchor = None
    for node in module.tree.body:
        inner = [step for step in ast.walk(node) if isinstance(step, ast.stmt)]
        imports = [isinstance(step, ast.Import | ast.ImportFrom) for step in inner]
        rest = [s for s, i in zip(inner, imports, strict=True) if not i and not hasattr(s, "body")]
        acts = not happens.isdisjoint(rest) or _NEEDS_HELPER & syntax.words(*rest)
        if acts or isinstance(node, syntax.DEFINITIONS):
            break
        if any(imports) and style.owns_its_lines(module, node):
            anchor = node
    last = (anchor.end_lineno or 0) if anchor else 0
    found = [i for i in facts.imports(module).values() if i.statement.lineno <= last]
    return anchor, spelling.ours(found)


@lru_cache(maxsize=8)
def defined(module: Module) -> dict[str, ast.stmt]:
    """The top-level definitions and assignments, by name."""
    return {
        syntax.defined_name(node) or ast.unparse(vars(node)["targets"][0]): node
        for node in module.tree.body
        if isinstance(node, (*syntax.DEFINITIONS, ast.Assign))
    }


def is_free(draft: Draft, module: Module, name: str) -> bool:
    """A name that only a legacy import has is free once that import goes."""
    for alias, found in draft.facts.imports(module).items():
        if found.name == name:
            return found.api.origin is not None and module.sites[alias] not in draft.kept
    return name not in style.names_in(module.tree)


def chosen(facts: Facts, uses: Iterable[tuple[str, Site]], editable: Collection[Path]) -> Homes:
    """For each helper, the modules that serve most of its users, and that they import already."""
    users: dict[str, dict[Module, int]] = {}
    for name, site in uses:
        lines = users.setdefault(name, {})
        lines[site.module] = min(site.position[0], lines.get(site.module, site.position[0]))
    found: dict[tuple[str, Module], Module] = {}
    for name, waiting in users.items():
        serves: dict[Module, set[Module]] = {module: {module} for module in waiting}
        for user, line in waiting.items():
            for alias, path in _project_imports(facts, user):
                if path in editable and alias.lineno < line and _can_serve(facts, path, user):
                    serves.setdefault(facts.workspace.module(path), set()).add(user)
        while serves:
            worth = {m: len(us) + (name in defined(m) and bool(us)) for m, us in serves.items()}
            home = max(serves, key=lambda m: (worth[m], m in waiting, str(m.path)))
            served = serves.pop(home)
            found |= {(name, user): home for user in served - {home} if worth[home] > 1}
            serves = {m: us - served for m, us in serves.items() if m not in served}
    return found


def _project_imports(facts: Facts, module: Module) -> Iterator[tuple[ast.alias, Path]]:
    """The names of its top-level imports, each with the file that it is or comes from."""
    for node in module.tree.body:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            written = outline.Import(alias.name, 0, None, "")
            if isinstance(node, ast.ImportFrom):
                written = outline.Import(node.module or "", node.level, alias.name, "")
            sources = facts.workspace.sources(module.path, written)
            if (
                sources
                and alias.name != "*"
                and not reachable.is_ever_assigned(module, _bound(alias))
            ):
                yield alias, sources[-1]


def _can_serve(facts: Facts, path: Path, user: Module) -> bool:
    workspace = facts.workspace
    if path.suffix != ".py" or user.path in workspace.imported_from([path]):
        return False
    module = workspace.module(path)
    return module.target == user.target and bool(opening(facts, module)[1])


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name


def reference(draft: Draft, site: Site, home: Module, name: str) -> str:
    """Spell something of another module through the import that is there."""
    module = site.module
    ours = [alias for alias, path in _project_imports(draft.facts, module) if path == home.path]
    stem = home.path.parent.name if home.path.stem == "__init__" else home.path.stem
    for alias in ours:
        statement = module.parents[alias]
        if alias.name == name:
            return _bound(alias)
        source = getattr(statement, "module", None) or ""
        if alias.name.rpartition(".")[2] == stem and (
            source.rpartition(".")[2] != stem or stem not in defined(home)
        ):
            return f"{_bound(alias)}.{name}"
    bound = None if is_free(draft, module, name) else draft.fresh_name(module.top, name)
    draft.add(AlsoImport(site.at(ours[0]), "", name, bound))
    return bound or name
