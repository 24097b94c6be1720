"""Which imports a place can use, and where a new one may go."""

import ast
import sys
from collections.abc import Sequence

from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.interpreter.import_effects import Import
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Module, Site


def visible_imports(facts: Facts, site: Site) -> list[Import]:
    """The imports that have run, and whose names still mean the same, whenever a site runs."""
    module = site.module
    around = [site.node, *site.ancestors()]
    visible = []
    for found in (*facts.imports(module).values(), *_passed_on(facts, module)):
        place = site.at(found.statement)
        scope = place.scope
        enclosing = [node for node in place.ancestors() if not isinstance(node, ast.Try)]
        sure = enclosing[0] is scope or any(node in place.block for node in around)
        if scope not in around or isinstance(scope, ast.ClassDef):
            continue
        # Code that uses a conditional import already relies on it.
        relied_on = any(
            n.id == found.name for n in ast.walk(site.statement) if isinstance(n, ast.Name)
        )
        in_time = site.scope is not scope or place.span.end <= site.span.start
        bound = (sure or relied_on or site.scope is not scope) and in_time
        if bound and not is_assigned(site, found.name):
            visible.append(found)
    visible.sort(key=lambda found: found.statement.lineno)
    latest = {found.name: found for found in visible}
    return [found for found in visible if latest[found.name].api.path == found.api.path]


@remembered
def _passed_on(facts: Facts, module: Module) -> list[Import]:
    """The frameworks that a module takes from another, as in `from compat import tf`."""
    found, usual = [], facts.vocabulary.usual_names
    for node in (node for node in module.tree.body if isinstance(node, ast.ImportFrom)):
        chain = facts.workspace.resolver.resolve(module.path, node.module or "", node.level)
        names = {alias.name: alias.asname or alias.name for alias in node.names}
        if chain and chain[-1] in facts.workspace.digests and names.keys() & usual:
            source = facts.workspace.module(chain[-1])
            theirs = [each for each in facts.imports(source).values() if each.name in names]
            found += [
                each._replace(name=names[each.name], statement=node)
                for each in theirs
                if each.name in usual
                and each.statement in source.tree.body
                and sum(other.name == each.name for other in theirs) == 1
                and not is_ever_assigned(source, each.name)
            ]
    return found


def is_assigned(site: Site, name: str) -> bool:
    """Whether a variable hides the import of this name. A fallback in a handler does not."""
    variable = variables.lookup(site, name)
    return variable.is_parameter or any(
        not any(isinstance(node, ast.ExceptHandler) for node in target.ancestors())
        for target in variable.targets
    )


def is_ever_assigned(module: Module, name: str) -> bool:
    return any(isinstance(node.ctx, ast.Store) for node in module.names.get(name, ()))


def after_imports(site: Site) -> int:
    """Where a framework may be imported for a site. Earlier imports may set its environment up."""
    module, offset = site.module, start_of(site.module)
    for node in module.tree.body:
        if isinstance(node, syntax.DEFINITIONS) or module.span(node).end > site.span.start:
            break
        if isinstance(node, ast.Import | ast.ImportFrom):
            offset = max(offset, module.lines(module.span(node)).end)
    return offset


def start_of(module: Module) -> int:
    """The first place where an import may stand."""
    for node in module.tree.body:
        docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not docstring and getattr(node, "module", None) != "__future__":
            decorators = syntax.decorators(node)
            return module.lines(module.span(decorators[0] if decorators else node)).start
    raise AssertionError("a module with a finding has code")


def through(imports: Sequence[Import], paths: Sequence[str]) -> str | None:
    """The shortest spelling of any of the paths that these imports allow."""
    spellings = [
        found.name + path[len(found.api.path) :]
        for found in imports
        for path in paths
        if f"{path}.".startswith(f"{found.api.path}.")
    ]
    return min(spellings, key=len, default=None)


def in_order(module: Module, package: str) -> int:
    """Where an import of the standard library goes, among those that a module begins with."""
    offset = start_of(module)
    for node in (node for node in module.tree.body if module.span(node).start >= offset):
        name = node.names[0].name if isinstance(node, ast.Import) else ""
        if name not in sys.stdlib_module_names or name > package:
            break
        offset = module.lines(module.span(node)).end
    return offset


def first_in_function(site: Site) -> Site | None:
    """The statement of a function's own body that holds a site."""
    for node in (site.node, *site.ancestors()):
        parent = site.module.parents.get(node)
        if isinstance(node, ast.stmt) and isinstance(parent, ast.FunctionDef):
            return site.at(node)
    return None
