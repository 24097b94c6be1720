"""Spells a name with the imports that a place already has, and adds one only if it must."""

import ast
from collections.abc import Iterable, Sequence

from precision_lint.editing.draft import Draft
from precision_lint.editing.steps import Define, Insert
from precision_lint.frameworks.findings import NoFix
from precision_lint.frameworks.keras import queries, symbols
from precision_lint.interpreter.bindings import Import
from precision_lint.interpreter.facts import Facts, remembered
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import SCOPES, Module, Site

TF_KERAS = "tensorflow.keras"
_USUAL_NAMES = frozenset({"tf", "keras", "torch"})


@remembered
def keras_root(facts: Facts, module: Module) -> str:
    """The Keras that a module's layers come from, so that a policy reaches them."""
    used = queries.layer_roots(facts, module) or queries.layer_roots(facts)
    imported = {symbols.keras_root(found.api.path) for found in facts.imports(module).values()}
    if any(root and root.startswith("tf_keras") for root in imported | used):
        return "tf_keras"
    if used == {"keras"} or (not used and "keras" in imported and module.target == "keras3"):
        return "keras"
    return TF_KERAS


def new_home(facts: Facts, module: Module, root: str) -> str:
    """The Keras to move a symbol to, which is the one it is in if that is public."""
    if root in (TF_KERAS, symbols.V1_ROOT):
        return TF_KERAS
    if (
        root == "keras"
        and module.target == "keras3"
        and TF_KERAS not in queries.layer_roots(facts, module)
    ):
        return root
    return "tf_keras" if root.startswith("tf_keras") else keras_root(facts, module)


def keras(draft: Draft, site: Site, member: str) -> str:
    """Spell something such as `optimizers.get`."""
    return spell(draft, site, symbols.keras_paths(member, keras_root(draft.facts, site.module)))


def tensorflow(draft: Draft, site: Site, member: str) -> str:
    v1 = [f"tensorflow.compat.v1.{member}"] if member in ("cast", "GradientTape") else []
    return spell(draft, site, [*symbols.tensorflow_paths(member), *v1])


def ours(imports: Iterable[Import]) -> list[Import]:
    return [found for found in imports if found.api.path.partition(".")[0] in symbols.FRAMEWORKS]


def spell(
    draft: Draft, site: Site, paths: Sequence[str], imports: Sequence[Import] | None = None
) -> str:
    visible = ours(visible_imports(draft.facts, site) if imports is None else imports)
    found = _through_retargeted(draft, site, visible, paths) or through(site.module, visible, paths)
    if found is not None:
        return found
    statement, name = new_import(draft, site, paths[0])
    if visible:
        draft.add(Insert(site.at(visible[0].statement), "before", statement))
    else:
        draft.add(Define(site.module.top, after_imports(site), statement, -1))
    return name


def _through_retargeted(
    draft: Draft, site: Site, imports: Sequence[Import], paths: Sequence[str]
) -> str | None:
    """Use an alias of the legacy module, if this round points it at the stable one."""
    _, in_module, member = paths[0].partition("keras.mixed_precision.")
    for found in imports if in_module else ():
        symbol, origin = symbols.of(found.api), found.api.origin
        if symbol is None or origin is None or origin in draft.kept or not symbol.root:
            continue
        aliased = getattr(origin.node, "asname", None) == found.name
        if aliased and symbol.kind == symbols.MODULE and symbol.is_stale(site.module.target):
            draft.ties.add(origin)
            return f"{found.name}.{member}"
    return None


def new_import(draft: Draft, site: Site, path: str) -> tuple[str, str]:
    """The statement that makes a path reachable, and how the path is then written."""
    package, _, rest = path.partition(".")
    outside = {found.name for found in draft.facts.imports(site.module).values()}
    bound = {each.bound for each in draft.facts.workspace.outline(site.module.path).imports}
    if package == "tensorflow" and "tf" not in bound and not is_assigned(site.module, "tf"):
        return "import tensorflow as tf", f"tf.{rest}"
    if package in bound - outside and site.module.names.get(package):
        raise NoFix(f"`{package}` comes from the project here; write the change with that")
    return f"import {package}", path


def through(module: Module, imports: Sequence[Import], paths: Sequence[str]) -> str | None:
    """The shortest spelling that these imports allow."""
    spellings = []
    for found in imports:
        reached = found.api.path
        symbol = symbols.of(found.api)
        if symbol is not None and symbol.is_stale(module.target):
            continue
        for path in paths:
            if path == reached or path.startswith(reached + "."):
                spellings.append(found.name + path[len(reached) :])
    return min(spellings, key=len, default=None)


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
        if bound and not is_assigned(module, found.name, around):
            visible.append(found)
    visible.sort(key=lambda found: found.statement.lineno)
    latest = {found.name: found for found in visible}
    return [found for found in visible if latest[found.name].api.path == found.api.path]


@remembered
def _passed_on(facts: Facts, module: Module) -> list[Import]:
    """The frameworks that a module takes from another, as in `from compat import tf`."""
    found = []
    for node in (node for node in module.tree.body if isinstance(node, ast.ImportFrom)):
        chain = facts.workspace.resolver.resolve(module.path, node.module or "", node.level)
        names = {alias.name: alias.asname or alias.name for alias in node.names}
        if chain and chain[-1] in facts.workspace.digests and names.keys() & _USUAL_NAMES:
            source = facts.workspace.module(chain[-1])
            theirs = [each for each in facts.imports(source).values() if each.name in names]
            found += [
                each._replace(name=names[each.name], statement=node)
                for each in theirs
                if each.name in _USUAL_NAMES
                and each.statement in source.tree.body
                and sum(other.name == each.name for other in theirs) == 1
                and not is_assigned(source, each.name)
            ]
    return found


def is_assigned(module: Module, name: str, around: Sequence[ast.AST] | None = None) -> bool:
    """Whether a variable of this name hides the import."""
    stores = [n for n in module.names.get(name, ()) if isinstance(n.ctx, ast.Store)]
    if around is None:
        return bool(stores)
    for node in around:
        parameters = getattr(node, "args", None) if isinstance(node, SCOPES) else None
        if parameters and any(getattr(p, "arg", None) == name for p in ast.walk(parameters)):
            return True
    return any(
        module.sites[node].scope in around
        and not any(isinstance(a, ast.ExceptHandler) for a in module.sites[node].ancestors())
        for node in stores
    )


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
            decorators: list[ast.stmt] = getattr(node, "decorator_list", [])
            return module.lines(module.span(decorators[0] if decorators else node)).start
    raise AssertionError("a module with a finding has code")
